"""The one checker, for exercises, operator projects and grading.

host_call      calls a host function once, and keeps what it launched, returned and raised
comparison     finds an output's wrong values, by the rule in `machine.tolerance`
conditioning   widens that tolerance where an edge case has no single right answer
diagnosis      says what wrong values show about the fault, and no more than they show
overflow       finds an `exp` that overflows, for a diagnosis
provenance     tells from two calls whether the kernels did the work, or the host
launch_inputs  records what the host passes to each launch, for provenance
learner_code   finds the functions and C++ sources of an answer
"""
