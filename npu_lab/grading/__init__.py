"""Grading a class: `npu-lab grade`.

discovery.py   which files of an export belong to which learner
archives.py    extracting archives, within limits
workspace.py   the temporary copy of one submission, and its notebooks and projects
notebook.py    reading a notebook, and which exercises it checks
selection.py   which exercises count, and which one a project answers
runner.py      grading each submission
execution.py   running one notebook under time and memory limits
paths.py       paths that worked only on the learner's machine
environment.py the variables and caches of a worker
sandbox.py     isolation by the operating system
worker.py      the process inside the sandbox
protocol.py    the messages between the grader and that process
report.py      the sheet, the ranking and the feedback
output.py      storing those without losing an earlier run's
"""
