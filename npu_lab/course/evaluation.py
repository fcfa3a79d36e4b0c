"""Evaluating one answer: correct, clean and lean, on every input of its exercise, smallest first.

The verdict names the smallest input that fails. Wrong values do not end the evaluation: a larger
input may show the fault more clearly, and the other two marks can still be earned.

In grading, the answer and its calls are proxies of objects in a sandbox. So this module passes the
answer nothing but inputs, and only its own comparison of the outputs makes a verdict correct.
"""

import threading
import zlib

import numpy as np

from npu_lab.budgets import Links
from npu_lab.cases import Case
from npu_lab.checking.comparison import Mismatch
from npu_lab.checking.diagnosis import diagnose
from npu_lab.checking.host_call import HostCall
from npu_lab.course.answer import Answer
from npu_lab.course.errors import NO_SOLUTION, create_field_error, format_value
from npu_lab.course.exercise import Exercise
from npu_lab.course.reference_output import attribute_errors, compute_expected_outputs, draw_cases
from npu_lab.course.stub_detection import get_stub_names
from npu_lab.course.verdict import FINDINGS_SHOWN, Verdict
from npu_lab.machine.findings import Finding
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _

MIN_TABLE_SIZE = 4  # wrong elements: fewer show too little to be worth a table
SolutionRuns = dict[int, Run]  # by the index of the case, for one exercise and one seed
_SOLUTION_LOCK = threading.Lock()  # The grader's threads share one emulator.


def evaluate_answer(
    exercise: Exercise, answer: Answer, seed: int, solution_runs: SolutionRuns | None = None
) -> Verdict:
    """Return the verdict on `answer` for the inputs of `seed`. `solution_runs` is a cache."""
    if answer.load_errors:
        reasons = list(answer.load_errors)
        if answer.is_attempted:
            return Verdict(exercise.name, correct=False, reasons=reasons)
        return Verdict(exercise.name, attempted=False, reasons=reasons)
    rng = np.random.default_rng(zlib.crc32(f"{exercise.name} {seed}".encode()))
    placeholder = answer.find_placeholder(get_stub_names(exercise))
    evaluation = Evaluation(exercise, answer, rng, solution_runs)
    verdict = evaluation.run_cases(stop_early=bool(placeholder and placeholder.is_unfilled))
    if placeholder is None or verdict.passed:
        return verdict
    if (
        placeholder.is_unfilled
        or not verdict.attempted
        or (placeholder.may_be_unfilled and evaluation.is_idle)
    ):
        advice = _("Replace the `...` in `{function}` with your code.")
        reasons = [advice.format(function=placeholder.function)]
        return Verdict(exercise.name, attempted=False, reasons=reasons)
    reminder = _("`{function}` still has a `...`. Fill it in, or delete it if you have.")
    verdict.reasons.append(reminder.format(function=placeholder.function))
    return verdict


class Evaluation:
    """One pass of `answer` over the cases that `rng` draws for `exercise`."""

    def __init__(
        self,
        exercise: Exercise,
        answer: Answer,
        rng: np.random.Generator,
        solution_runs: SolutionRuns | None = None,
    ) -> None:
        self.exercise, self.answer, self.rng = exercise, answer, rng
        self.solution_runs = {} if solution_runs is None else solution_runs
        self.verdict = Verdict(exercise.name, correct=True, is_timed=exercise.has_time_budget)
        self.mismatches: list[tuple[Case, Mismatch]] = []
        self.finding_cases: dict[Finding, Case] = {}  # the smallest input with each finding
        self.fatal_finding: Finding | None = None
        self.budget_reasons: list[str] = []
        self.times_us: list[float] = []  # on each budgeted input
        self.is_all_reduce_missing = False
        self.is_idle = True  # every call so far completed without a vector instruction

    @np.errstate(all="ignore")
    def run_cases(self, stop_early: bool) -> Verdict:
        """Return the verdict. With `stop_early`, the first failure ends the evaluation."""
        verdict = self.verdict
        for index, case in enumerate(draw_cases(self.exercise, self.rng)):
            call = self._check_case(case) if verdict.correct else self._collect_mismatch(case)
            if index == 0 and call.is_unimplemented:
                return Verdict(self.exercise.name, attempted=False)
            self._record_findings(case, call)
            if self.is_idle:
                self.is_idle = not call.error and not self.answer.uses_vector_unit(call)
            if call.error or not (verdict.correct or (self.mismatches and not stop_early)):
                break
            if case.inputs.budgeted and verdict.correct:
                self.times_us.append(call.run.time_us)
            if self.mismatches and self._lacks_all_reduce(call):
                self.is_all_reduce_missing = True  # The traffic of half an algorithm earns no mark.
            elif case.inputs.budgeted and self.exercise.budgets:
                self.budget_reasons = self.budget_reasons or self._check_budgets(index, case, call)
                verdict.lean = not self.budget_reasons
        else:
            verdict.clean = True
            if verdict.correct and self.times_us:
                verdict.time_us = sum(self.times_us)
        self._explain_values()
        self._explain_findings()
        verdict.reasons += self.budget_reasons
        return verdict

    def _check_case(self, case: Case) -> HostCall:
        """Call an answer that has been correct so far, and record any failure."""
        # The twin runs first, so that a host that caches its output returns the wrong one.
        twin_case = case.create_twin(self.rng)
        twin, call = _call_answer(self.answer, twin_case), _call_answer(self.answer, case)
        if failure := self._compare_outputs(case, call):
            self._record_failure(case, call, failure)
        elif failure := self._check_call(twin, _list_array_types(call)):
            self._record_failure(twin_case, twin, failure)
            self._record_findings(twin_case, twin)
        elif violation := self.answer.find_host_arithmetic(call, twin):
            self.verdict.correct, self.verdict.case = False, case
            self.verdict.reasons += [
                violation,
                _(
                    "The host may reshape, pad and slice. All arithmetic on the data is the "
                    "kernel's."
                ),
            ]
        return call

    def _collect_mismatch(self, case: Case) -> HostCall:
        """Call an answer that has already given wrong values, for a clearer example."""
        call = _call_answer(self.answer, case)
        if not self._has_clear_mismatch():
            if isinstance(failure := self._compare_outputs(case, call), Mismatch):
                self.mismatches.append((case, failure))
        return call

    def _record_failure(self, case: Case, call: HostCall, failure: Mismatch | str) -> None:
        self.verdict.correct, self.verdict.case = False, case
        if not self.answer.is_compile_error(call):  # No input causes that.
            self.verdict.reasons.append(_("Smallest failing input: {case}.").format(case=case))
        self.verdict.reasons.append(str(failure))
        self.fatal_finding = call.fatal_finding
        if isinstance(failure, Mismatch):
            self.mismatches.append((case, failure))

    def _compare_outputs(self, case: Case, call: HostCall) -> Mismatch | str | None:
        """Return what is wrong with `call`, or None if every output is within the tolerance."""
        outputs = compute_expected_outputs(self.exercise, case)
        array_types = [f"{output.dtype.name} {output.values.shape}" for output in outputs]
        if failure := self._check_call(call, array_types):
            return failure
        for number, (actual, expected) in enumerate(zip(_list_arrays(call), outputs), start=1):
            if (wrong := expected.find_wrong(actual)).any():
                label = number if len(outputs) > 1 else None
                options = label, expected.tolerance, self.answer.describe_exp_overflow
                return Mismatch(actual, expected.values, wrong, call.run, *options)
        return None

    def _check_call(self, call: HostCall, array_types: list[str]) -> str | None:
        """Return why `call` breaks a rule or its outputs lack `array_types`, or None."""
        rules = self.exercise.ascend_c, tuple(self.exercise.allowed_apis)
        if violation := self.answer.find_violation(call, *rules):
            return violation
        if _list_array_types(call) == array_types and len(call.outputs) == len(array_types):
            return None
        return _("It returned {returned}, not {wanted}.").format(
            returned=self.answer.describe_outputs(call), wanted=", ".join(array_types)
        )

    def _lacks_all_reduce(self, call: HostCall) -> bool:
        budgets = self.exercise.budgets
        return any(isinstance(budget, Links) and budget.is_unused(call.run) for budget in budgets)

    def _has_clear_mismatch(self) -> bool:
        """Return whether so many ordinary values failed that a larger input would add nothing."""
        case, mismatch = self.mismatches[-1]
        is_large = case.is_ordinary and len(mismatch.indices) >= 8 * MIN_TABLE_SIZE
        return is_large and not mismatch.has_small_error

    def _explain_values(self) -> None:
        if not self.mismatches:
            return
        # If ordinary values fail too, then the failures on extreme ones add no information.
        ordinary = [(case, mismatch) for case, mismatch in self.mismatches if case.is_ordinary]
        first_values = self.mismatches[0][0].inputs.values
        # The exception is a small error, which matters less than NaN or infinity.
        non_finite = [c for c, m in self.mismatches if not np.isfinite(m.actual[m.wrong]).all()]
        if (
            non_finite
            and ordinary
            and all(mismatch.has_small_error for _case, mismatch in ordinary)
        ):
            ordinary, first_values = [], non_finite[0].inputs.values
        similar = ordinary or [
            (c, m) for c, m in self.mismatches if c.inputs.values is first_values
        ]
        # A diagnosis must hold on the input with most wrong elements, where chance explains least.
        diagnosis = diagnose(max((m for _case, m in similar), key=lambda m: len(m.indices)))
        diagnosed = [(c, m) for c, m in similar if diagnosis and diagnose(m)]
        readable = [(c, m) for c, m in similar if len(m.indices) >= MIN_TABLE_SIZE]
        case, mismatch = (diagnosed or readable or similar)[0]
        self.verdict.mismatch = mismatch
        if case is not self.verdict.case:
            self.verdict.reasons.append(_("It shows more clearly on {case}.").format(case=case))
        if self.is_all_reduce_missing:
            self.verdict.reasons.append(
                _(
                    "The all-reduce is missing: no card sends anything to another, so each has "
                    "only the statistics of its own slice. Combine them with `lab.all_reduce`."
                )
            )
        elif diagnosed:
            self.verdict.reasons += filter(None, [diagnose(mismatch)])
        if len(mismatch.indices) > 1 or case is not self.verdict.case:
            self.verdict.reasons.append(mismatch.format_table())

    def _record_findings(self, case: Case, call: HostCall) -> None:
        known = {_get_finding_key(finding) for finding in self.finding_cases}
        for finding in self.answer.list_findings(call):
            if _get_finding_key(finding) not in known or finding is self.fatal_finding:
                self.finding_cases[finding] = case

    def _explain_findings(self) -> None:
        """List what stopped the kernel first, then the other errors, and then the warnings."""
        if not self.finding_cases:
            return
        verdict = self.verdict
        verdict.clean, verdict.flagged = False, next(iter(self.finding_cases.values()))
        verdict.findings = sorted(
            self.finding_cases,
            key=lambda finding: (finding is not self.fatal_finding, finding.severity),
        )
        for finding in verdict.findings[:FINDINGS_SHOWN]:
            text = _("Smallest input with the `{kind}` finding: {case}.")
            reason = text.format(kind=finding.kind, case=self.finding_cases[finding])
            if self.finding_cases[finding] is not verdict.case and reason not in verdict.reasons:
                verdict.reasons.append(reason)

    def _check_budgets(self, index: int, case: Case, call: HostCall) -> list[str]:
        """Return the reasons why `call`, on the case at `index`, is over budget."""
        if not call.launch_inputs:
            return []
        with attribute_errors(self.exercise, "budgets", lambda: f"given {case}"):
            results = [
                budget(call.run, lambda: self._run_solution(index, case))
                for budget in self.exercise.budgets
            ]
        for result in results:
            if not isinstance(result, str | None):
                advice = "Return a message if the budget is exceeded, or None."
                raise create_field_error(
                    self.exercise.name, "budgets", f"one returned {format_value(result)}. {advice}"
                )
        if not (violations := [result for result in results if result]):
            return []
        self.verdict.overspent, self.verdict.run = case, call.run
        heading = _("Over budget on this input: {case}.").format(case=case)
        return [heading, *violations, self._format_budget_advice()]

    def _format_budget_advice(self) -> str:
        if (argument := self.answer.format_argument()) is None:
            return _("To see why, append `.run.advice` to your `lab.check` call.")
        call = f"lab.check({self.exercise.name!r}, {argument})"
        text = _("To see why, run `{call}.run.advice` or `{call}.run.report()`.")
        return text.format(call=call)

    def _run_solution(self, index: int, case: Case) -> Run:
        if self.exercise.solution is None:
            raise create_field_error(self.exercise.name, "budgets", NO_SOLUTION)
        with _SOLUTION_LOCK:
            if index not in self.solution_runs:
                solution = Answer(self.exercise, self.exercise.solution)
                self.solution_runs[index] = _call_answer(solution, case).run
            return self.solution_runs[index]


def _call_answer(answer: Answer, case: Case) -> HostCall:
    inputs = case.inputs
    return answer.call(case.args, *map(dict, (inputs.keywords, inputs.if_required, inputs.device)))


def _list_arrays(call: HostCall) -> list[np.ndarray]:
    return [output for output in call.outputs if isinstance(output, np.ndarray)]


def _list_array_types(call: HostCall) -> list[str]:
    return [f"{array.dtype.name} {array.shape}" for array in _list_arrays(call)]


def _get_finding_key(finding: Finding) -> object:
    """Return what the findings of one mistake on different inputs have in common."""
    return finding.kind, frozenset(finding.sites)
