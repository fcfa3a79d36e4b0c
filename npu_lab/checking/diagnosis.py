"""Rules that infer a likely cause from an output's wrong values.

A false diagnosis is worse than none. So a rule applies only if it accounts for the wrong values,
and there are too many of them for that to be chance. It states the observation, and then every kind
of cause that can produce it. The first rule that applies is shown.
"""

import numpy as np

from npu_lab.checking.comparison import Mismatch
from npu_lab.isa.vector.elementwise import EXP, LN, RECIPROCAL, RSQRT
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.tolerance import compute_errors, get_float_limits, is_integer_dtype
from npu_lab.text.i18n import _, ngettext

MIN_EVIDENCE = 4  # distinct values: fewer can match a pattern by chance
MIN_WRONG_FRACTION = 0.9  # In a wrong range, a few values are correct by chance.
MAX_ESTIMATE_ERROR = 2**-7  # `reciprocal` and `rsqrt` give eight bits, and may be used twice
MAX_ROUNDING_ULPS = 4


def diagnose(mismatch: Mismatch) -> str | None:
    """Return a description of the fault, or None if the values of `mismatch` do not show one."""
    has_error = any(finding.severity == "error" for finding in mismatch.run.findings)
    if has_error or is_integer_dtype(mismatch.output.dtype):
        return None  # A finding names the line, and the values that follow it mean nothing.
    rules = [
        *(_diagnose_stores, _diagnose_nan_inputs, _diagnose_underflow, _diagnose_non_finite),
        *(_diagnose_estimate, _diagnose_rounding),
        *(_diagnose_sign, _diagnose_reciprocal, _diagnose_scale_or_shift),
        *(_diagnose_repetition, _diagnose_correct_prefix, _diagnose_one_core),
        *(_diagnose_tile_ends, _diagnose_row_ends),
    ]
    with np.errstate(all="ignore"):
        return next(filter(None, (rule(mismatch) for rule in rules)), None)


def _diagnose_stores(m: Mismatch) -> str | None:
    if m.run.launches and not m.run.gm_write_bytes:
        return _("No result reached the output: the kernel stores nothing to GM.")
    # `stores` has those of the last launch. An earlier launch may have written the rest.
    if (
        m.stores
        and (m.writers[m.indices] < 0).all()
        and (m.is_uninitialized or not m.run.launches[1:])
    ):
        return _("No store reached these elements: check that cores and tiles cover them all.")
    if m.is_uninitialized and any(transfer.atomic for _core, transfer in m.stores):
        return _("An atomic store adds to what is there, so the output must start as zeros.")
    return None


def _diagnose_nan_inputs(m: Mismatch) -> str | None:
    """Detect a kernel and a reference of which only one propagates NaN."""
    masks = [np.isnan(array) for array in m.inputs if array.shape == m.output.shape]
    if not masks or not np.any(masks, axis=0).ravel()[m.indices].all():
        return None
    if not (np.isnan(m.actual) | np.isnan(m.expected))[m.wrong].all():
        return None
    return _(
        "Only elements with a NaN input are wrong. A comparison with NaN is false, so a selection "
        "such as `where(x > 0, x, 0)` drops NaN, while `maximum(x, 0)` and arithmetic keep it."
    )


def _diagnose_underflow(m: Mismatch) -> str | None:
    lost, kept = np.abs(m.expected[m.wrong]), np.abs(m.actual[~m.wrong & (m.actual != 0)])
    if kept.size and not m.actual[m.wrong].any() and lost.max() < min(1e-3, 2 * kept.min()):
        return _(
            "Only tiny values are wrong, and they are 0: a step went beyond the range of its "
            "dtype, or they were rounded away in a sum with a larger number, or cut off."
        )
    return None


def _diagnose_non_finite(m: Mismatch) -> str | None:
    actual = m.actual[m.wrong]
    # Uninitialized memory is a NaN whose low byte survives arithmetic. A computed NaN has 0 there.
    low_bytes = m.output.ravel()[m.indices].view(np.uint8)[:: m.output.itemsize]
    if np.isfinite(actual).all() or (np.isnan(actual) & (low_bytes == UNINITIALIZED_BYTE)).any():
        return None
    if not all(np.isfinite(array).all() for array in m.inputs):
        return _diagnose_infinite_inputs(m)
    if not (np.isfinite(m.expected[m.wrong]) & ~np.isfinite(actual)).any():
        return None
    causes = _(
        "NaN or infinity from finite inputs: a step overflowed, divided by 0, used an infinite "
        "constant, or took the root or logarithm of a number that is not positive."
    )
    # An overflow can be harmless, as in 1 / (1 + exp(-x)), so the other causes are still named.
    return f"{causes} {m.exp_overflow}" if m.exp_overflow else causes


def _diagnose_infinite_inputs(m: Mismatch) -> str | None:
    """With NaN among the inputs too, each wrong element must itself have had an infinite input."""
    if any(np.isnan(array).any() for array in m.inputs):
        aligned = [np.isinf(array) for array in m.inputs if array.shape == m.output.shape]
        if not aligned or not np.any(aligned, axis=0).ravel()[m.indices].all():
            return None
    if np.isnan(m.actual[m.wrong]).all():
        return _("Infinite inputs turned into NaN: look for inf - inf, inf / inf or 0 * inf.")
    return None


def _diagnose_estimate(m: Mismatch) -> str | None:
    names = [m.opcodes[opcode.name] for opcode in (RECIPROCAL, RSQRT) if opcode.name in m.opcodes]
    maximum_error = compute_errors(m.output, m.reference, "relative")[m.indices].max()
    if names and maximum_error <= MAX_ESTIMATE_ERROR:
        return _(
            "The values are off by {worst:.2g}% at most, and the kernel uses `{name}`, which is "
            "only an estimate to about 8 bits. A square root and a division are accurate."
        ).format(worst=100 * maximum_error, name=names[0])
    return None


def _diagnose_rounding(m: Mismatch) -> str | None:
    """A cast is about one ulp off. Larger rounding errors fall both ways, unlike a formula's."""
    maximum_error = compute_errors(m.output, m.reference, "ulp")[m.indices].max()
    if not maximum_error <= MAX_ROUNDING_ULPS or m.actual.size < MIN_EVIDENCE:
        return None
    too_large = np.mean(np.abs(m.actual[m.wrong]) > np.abs(m.expected[m.wrong]))
    too_high = np.mean(m.actual[m.wrong] > m.expected[m.wrong])
    if (
        maximum_error > 1.5
        and max(too_large, 1 - too_large, too_high, 1 - too_high) > MIN_WRONG_FRACTION
    ):
        return None
    return _(
        "The values are off by {worst:.1f} steps of {dtype} at most, so precision is lost in "
        "rounding. Check the dtype of each step, and how each cast rounds."
    ).format(worst=maximum_error, dtype=m.output.dtype.name)


def _matches_prediction(m: Mismatch, predicted: np.ndarray) -> bool:
    """Return whether the wrong rows hold `predicted`, which is far from what was expected."""
    rows = m.wrong.any(axis=1)
    actual, expected, predicted = m.actual[rows], m.expected[rows], predicted[rows]
    subnormal, epsilon, _maximum = get_float_limits(m.output.dtype)
    rounding = MAX_ROUNDING_ULPS * np.maximum(epsilon * np.abs(actual), subnormal)
    error = np.abs(actual - expected)
    scale = np.minimum(error, np.abs(actual))
    tolerance = rounding + 0.01 * (scale + np.median(scale))
    evidence = np.unique(expected[error > 4 * tolerance].astype(m.output.dtype))
    return len(evidence) >= MIN_EVIDENCE and bool((np.abs(actual - predicted) <= tolerance).all())


def _diagnose_sign(m: Mismatch) -> str | None:
    if _matches_prediction(m, -m.expected):
        return _(
            "The values have the right size and the wrong sign: look for a subtraction whose "
            "operands are swapped, or for a minus sign."
        )
    return None


def _diagnose_reciprocal(m: Mismatch) -> str | None:
    if not _matches_prediction(m, 1 / m.expected):
        return None
    if EXP.name in m.opcodes:
        return _(
            "Each value is 1 over the expected one: check the sign of the exponent, and the order "
            "of any division."
        )
    return _("Each value is 1 over the expected one: a quotient is upside down.")


def _diagnose_scale_or_shift(m: Mismatch) -> str | None:
    """Detect whole rows that are off by one factor, or by one amount."""
    if m.actual.shape[1] < MIN_EVIDENCE:
        return None
    peak = np.abs(m.expected).argmax(axis=1, keepdims=True)
    actual, expected = (np.take_along_axis(a, peak, axis=1) for a in (m.actual, m.expected))
    factor, shift = actual / expected, actual - expected
    row = int(m.wrong.any(axis=1).argmax())
    is_scaled = bool(factor[row, 0]) and _matches_prediction(m, m.expected * factor)
    if is_scaled == _matches_prediction(m, m.expected + shift):
        return None
    return _describe_scale(m, factor[row, 0]) if is_scaled else _describe_shift(m, shift[row, 0])


def _describe_scale(m: Mismatch, factor: float) -> str:
    if len(m.wrong) > 1:
        observation = _("Whole rows are scaled, the first by {amount}:")
    else:
        observation = _("Every value is scaled by {amount}:")
    if EXP.name in m.opcodes:
        cause = _("the fault is in a number that multiplies, divides or is added to an exponent.")
    else:
        cause = _("the fault is in a number that multiplies or divides.")
    origin = 1 if abs(factor - 1) < 0.05 else 0  # Three digits of the distance from this are shown.
    amount = origin + float(f"{factor - origin:.3g}")
    return f"{observation.format(amount=f'{amount:.8g}')} {cause}"


def _describe_shift(m: Mismatch, shift: float) -> str:
    if len(m.wrong) > 1:
        observation = _("Whole rows are shifted, the first by {amount}:")
    else:
        observation = _("Every value is shifted by {amount}:")
    if LN.name in m.opcodes:
        cause = _("the fault is in a number that is added or subtracted, or inside a logarithm.")
    else:
        cause = _("the fault is in a number that is added or subtracted.")
    return f"{observation.format(amount=f'{shift:.3g}')} {cause}"


def _count_correct_prefix(m: Mismatch) -> int:
    """Return the index from which nearly every element is wrong, or 0 if there is none."""
    first = int(m.indices[0])
    return first if len(m.indices) >= MIN_WRONG_FRACTION * (m.actual.size - first) else 0


def _diagnose_repetition(m: Mismatch) -> str | None:
    period, actual = _count_correct_prefix(m), m.actual.ravel()
    has_evidence = len(np.unique(actual[period:][:period])) >= MIN_EVIDENCE
    if has_evidence and np.array_equal(actual[period:], actual[:-period]):
        return _(
            "From element {first:,} on, the output repeats its beginning: an offset does not "
            "advance."
        ).format(first=period)
    return None


def _diagnose_correct_prefix(m: Mismatch) -> str | None:
    correct_count, (row_count, column_count) = _count_correct_prefix(m), m.wrong.shape
    wrong_count = m.actual.size - correct_count
    if correct_count < MIN_EVIDENCE:
        return None
    if row_count > 2 and correct_count == column_count:
        return _(
            "Only the first row is right: check the offsets and strides that lead to the next one, "
            "and what must be reset before it."
        )
    if row_count > 1 and wrong_count == column_count:
        return None  # The fault may as well lie in the values of that last row.
    in_last_block = (
        wrong_count * m.output.itemsize <= BLOCK_BYTES and correct_count > 8 * wrong_count
    )
    if correct_count == m.tile and not in_last_block:
        return _(
            "Only the first tile, of {tile:,} elements, is right: check what must change from one "
            "tile to the next."
        ).format(tile=correct_count)
    if in_last_block or (
        m.tile and wrong_count == m.actual.size % m.tile and correct_count > m.tile
    ):
        return ngettext(
            "Only the last element is wrong: the tail.",
            "Only the last {count:,} elements are wrong: the tail.",
            wrong_count,
        ).format(count=wrong_count)
    return None


def _diagnose_one_core(m: Mismatch) -> str | None:
    core, *others = np.unique(m.writers[m.indices])
    is_wrong = m.wrong.ravel()[m.writers == core]
    # Where a core has a single row, the fault may as well lie in that row's values.
    is_one_row = len(m.wrong) > 1 and m.wrong.any(axis=1).sum() == 1
    if others or core < 0 or is_one_row or len(np.unique(m.writers)) < 3:
        return None
    if is_wrong.size >= MIN_EVIDENCE and is_wrong.mean() >= MIN_WRONG_FRACTION:
        text = _("Only core {core}'s share is wrong: check its offset and its length.")
        return text.format(core=core)
    return None


def _diagnose_tile_ends(m: Mismatch) -> str | None:
    if m.tile < MIN_EVIDENCE or m.actual.size < 3 * m.tile or m.tile == m.wrong.shape[1]:
        return None
    tiles = m.wrong.ravel()[: m.actual.size // m.tile * m.tile].reshape(-1, m.tile)
    if start := _find_first_wrong_column(tiles):
        return _(
            "Every tile of {tile:,} is wrong from its element {start:,} on. Check the counts, and "
            "whether they are bytes or elements."
        ).format(tile=m.tile, start=start)
    return None


def _diagnose_row_ends(m: Mismatch) -> str | None:
    if start := _find_first_wrong_column(m.wrong):
        return _(
            "Every row is right up to column {column:,}, and wrong from there on: check the "
            "counts, masks and strides that carry an instruction along a row."
        ).format(column=start)
    return None


def _find_first_wrong_column(wrong: np.ndarray) -> int:
    """Return the column from which nearly all of the mask `wrong` is set, or 0 if there is none."""
    start = int(wrong.any(axis=0).argmax())
    rest = wrong[:, start:]
    has_evidence = len(wrong) > 1 and start >= MIN_EVIDENCE and rest.size >= MIN_EVIDENCE
    return start if has_evidence and rest.mean() > MIN_WRONG_FRACTION else 0
