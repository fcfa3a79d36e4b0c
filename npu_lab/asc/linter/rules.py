"""The code that pyasc 1.1.1 rejects or miscompiles, and the replacement for each case.

The walker reports a rule by its key here. Each rule has a row in docs/language.md, and a pair of
kernels in tests/portability_cases.txt that are compiled with the real pyasc. Tests check both.
"""

from collections.abc import Sequence

from npu_lab.machine.findings import Finding
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_, _

SUBSET_REASON = N_(
    "pyasc reads a kernel's source instead of running it, and knows only part of Python."
)
FIXED_TYPE_REASON = N_(
    "Loops and ifs on runtime values become C++, where a variable keeps one runtime type."
)
COMPILE_TIME_REASON = N_(
    "pyasc needs this while it compiles. A conditional expression is always runtime."
)
ALIASING_REASON = N_(
    "pyasc tracks values, not names, and mixes up two names that hold the same value."
)
COMPILED_ONCE_REASON = N_(
    "pyasc compiles a jit function once for each name, and reuses that for every call."
)
UNDECORATED_REASON = N_(
    "pyasc runs an undecorated function while it compiles, before any value is known."
)

Rule = tuple[str, str, str]  # title, reason and advice

MISCOMPILED: dict[str, Rule] = {
    "while": (
        N_("this `while` loop would never see `{name}` change"),
        N_("pyasc tests the values from before the loop every time, so the loop never ends."),
        N_("count the iterations first: for i in range(asc.ceildiv(n, step))."),
    ),
    "integer": (
        N_("`{name}` would be integer arithmetic"),
        N_(
            "pyasc makes a runtime int32 of every conditional expression of integers, and never "
            "promotes it to a float. The emulator keeps a constant branch as a Python int."
        ),
        N_(
            "write the constant branch as asc.number(8, asc.int32), with your constant for 8. For "
            "a float result, also write {operand}.cast(asc.float32)."
        ),
    ),
    "floor": (
        N_("`{name}` would round a negative quotient toward zero"),
        N_(
            "pyasc makes a runtime int32 of every conditional expression of integers, and divides "
            "it as C does. The emulator keeps a constant branch as a Python int, and rounds down."
        ),
        N_("write the constant branch as asc.number(8, asc.int32), with your constant for 8."),
    ),
    "constants": (
        N_("`{name}` would keep the constants of its first call"),
        COMPILED_ONCE_REASON,
        N_("remove the ConstExpr annotation, so that the value is passed at run time."),
    ),
    "namesake": (
        N_("two jit functions are named `{name}`"),
        COMPILED_ONCE_REASON,
        N_("rename one of them."),
    ),
    "alias": (
        N_("`{other}` would change along with `{name}` in this loop"),
        ALIASING_REASON,
        N_("give `{name}` a value of its own before the loop: {name} = {other} + 0."),
    ),
    "stale": (
        N_("`{name}` would not get the value that `{other}` has in each iteration"),
        ALIASING_REASON,
        N_("keep the old value in a name that is first assigned inside the loop."),
    ),
    "item": (
        N_("`{name}` would not keep its value from one iteration to the next"),
        N_("pyasc carries plain variables through a loop or if, but not list items or attributes."),
        N_("use a variable that starts as asc.number(0.0, asc.float32)."),
    ),
    "decision": (
        N_("an undecorated function cannot decide on a runtime value"),
        UNDECORATED_REASON,
        N_("decorate it with @asc.jit, and write min(a, b) as a if a < b else b."),
    ),
    "truth": (
        N_("`{name}` is a number, not a condition"),
        N_("pyasc rejects a float here, and tests only the lowest bit of an integer it can fold."),
        N_("{name} != 0."),
    ),
    "eager": (
        N_("`{name}` would run even when the left side determines the result"),
        N_("pyasc always evaluates both sides of `and` and `or`, so one cannot guard the other."),
        N_("nest two if statements."),
    ),
    "format": (
        N_("an f-string cannot show the runtime value `{name}`"),
        N_("pyasc builds strings while it compiles, before any value is known."),
        N_('asc.printf("%d", value), or %f for a float.'),
    ),
}
REJECTED: dict[str, Rule] = {
    "debugging": (
        N_("`{name}` works here, but must go before the kernel reaches a board"),
        SUBSET_REASON,
        N_('remove it when you have finished. asc.printf("%d", value) works on a board too.'),
    ),
    "extremum": (
        N_("pyasc has no `{name}`, even for constants"),
        SUBSET_REASON,
        N_("a if a < b else b for min, a if a > b else b for max, a if a > 0 else a * -1 for abs."),
    ),
    "builtin": (
        N_("pyasc has no `{name}`"),
        SUBSET_REASON,
        N_("compute it on the host, and pass the result as an argument."),
    ),
    "math": (
        N_("the scalar unit has no {name}"),
        SUBSET_REASON,
        N_("compute it on the host, and pass the result as an argument."),
    ),
    "syntax": (
        N_("pyasc cannot compile `{name}`"),
        SUBSET_REASON,
        N_("plain assignments, module-level functions, and lists indexed by asc.static_range."),
    ),
    "jump": (
        N_("pyasc cannot compile `{name}` here"),
        N_("pyasc has no break or continue, and no return from a runtime loop or if."),
        N_("guard the remaining lines with an if, or shorten the range."),
    ),
    "result": (
        N_("a kernel cannot return a value"),
        N_("The host sees only what a kernel leaves in global memory."),
        N_("store the result in an array that the host passes in."),
    ),
    "iterable": (
        N_("pyasc cannot loop over `{name}`"),
        SUBSET_REASON,
        N_("for i in range(n), or for i in asc.static_range(len(items)) and items[i]."),
    ),
    "plain-loop": (
        N_("an undecorated function can only loop over range() of a constant"),
        UNDECORATED_REASON,
        N_("decorate it with @asc.jit."),
    ),
    "chain": (
        N_("pyasc takes one operator at a time, and has no `in`"),
        SUBSET_REASON,
        N_("(a and b) and c, (0 < n) and (n < m), or (x == 1) or (x == 2)."),
    ),
    "logic": (
        N_("`and`, `or` and `not` need a runtime value"),
        N_("pyasc looks for these operators on its own runtime values, and constants lack them."),
        N_("(C > 0) & (C < 9) for and, | for or, and the opposite comparison for not."),
    ),
    "comparison": (
        N_("pyasc cannot compare these two constants, as their types differ"),
        SUBSET_REASON,
        N_("float(C) > 0.5 for an int and a float, and `is None` for None."),
    ),
    "condition": (
        N_("`{name}` is not a plain condition"),
        SUBSET_REASON,
        N_("a comparison of Python numbers, such as len(items) > 0 or C != 0."),
    ),
    "assert": (
        N_("`assert` cannot test a runtime value"),
        COMPILE_TIME_REASON,
        N_("check it on the host."),
    ),
    "literal": (
        N_("`{name}` starts as a constant, so a runtime loop or if cannot update it"),
        FIXED_TYPE_REASON,
        N_("start with {name} = asc.number({value}, asc.{dtype})."),
    ),
    "constant": (
        N_("`{name}` is a runtime value, so a runtime loop or if cannot give it a constant"),
        FIXED_TYPE_REASON,
        N_("{name} = asc.number({value}, asc.{dtype})."),
    ),
    "retyped": (
        N_("a runtime loop or if cannot give `{name}` this value"),
        FIXED_TYPE_REASON,
        N_("use a new name, or .cast() a scalar to the dtype that `{name}` had before."),
    ),
    "unassigned": (
        N_("`{name}` does not exist outside the loop iteration or if that assigns it"),
        N_("Loops and ifs on runtime values become C++ blocks, and their variables end with them."),
        N_("assign it beforehand, say with asc.number(0, asc.int32), or use a if c else b."),
    ),
    "arms": (
        N_("the two sides of a conditional expression must be numbers of one dtype"),
        N_("pyasc always chooses between them at run time, and converts neither."),
        N_("match the dtypes (0.0 beside a float). For anything but numbers, use an if statement."),
    ),
    "runtime": (
        N_("`{name}` must be known at compile time"),
        COMPILE_TIME_REASON,
        N_("a literal, a global or an asc.ConstExpr argument. Choose one with an if statement."),
    ),
    "captured": (
        N_("`{name}` belongs to an enclosing function"),
        N_("pyasc looks a name up in the kernel and in its module, and nowhere between."),
        N_("move it to the top level of the module, or pass it as an asc.ConstExpr argument."),
    ),
    "method": (
        N_("`{name}` is a method, so it cannot be a jit function"),
        SUBSET_REASON,
        N_("a module-level jit function, or an undecorated method with no runtime loop or if."),
    ),
    "types": (
        N_("`{name}` was first called with arguments of other types"),
        COMPILED_ONCE_REASON,
        N_("a function for each type, or an undecorated one if it has no runtime loop or if."),
    ),
    "nested": (
        N_("pyasc loses track of `{name}`, which it first met inside another jit function"),
        COMPILED_ONCE_REASON,
        N_("call jit functions from the kernel only, or leave `{name}` undecorated."),
    ),
    "passed": (
        N_("a jit function cannot take or return `{name}` at run time"),
        N_("Only numbers, tensors, queues and the like exist at run time."),
        N_("annotate the parameter asc.ConstExpr, or use tensor.dtype for a dtype."),
    ),
    "size": (
        N_("get_size() fails on a tensor that came through a jit function, a loop or an if"),
        SUBSET_REASON,
        N_("keep the count in a variable, and pass that along with the tensor."),
    ),
    "store": (
        N_("pyasc crashes on this data_copy to GM"),
        N_(
            "A bug in pyasc 1.1.1 occurs when a value is computed inside a runtime branch or "
            "loop, and its last use is a data_copy to GM."
        ),
        N_(
            "do the arithmetic first: left = total - start, then "
            "count = tile if left > tile else left. Or use data_copy_pad."
        ),
    ),
    "bind": (
        N_("init_buffer does not accept a TQueBind"),
        N_("pyasc 1.1.1 takes only a TQue or a TBuf here, though Ascend C takes all three."),
        N_("pipe.init_buffer(asc.TQue(handle=queue.to_ir()), num, len)."),
    ),
    "length": (
        N_("init_buffer does not accept `len=` for a TBuf"),
        N_("pyasc 1.1.1 calls a TBuf's size in bytes `num`."),
        N_("pipe.init_buffer(buf, size_bytes), with no keyword."),
    ),
    "mask": (
        N_("{name} does not accept `is_set_mask`"),
        N_("pyasc 1.1.1 documents that parameter, but the function itself lacks it."),
        N_("leave it out, and pass the mask."),
    ),
    "pipe": (
        N_("get_tpipe_ptr() cannot reach a TPipe that another jit function made"),
        N_("pyasc compiles each jit function apart, so it sees only its own arguments."),
        N_("pass the pipe as an argument."),
    ),
    "future": (
        N_("the annotations of `{name}` are strings"),
        N_("pyasc reads annotations to find ConstExpr arguments, and needs the real types."),
        N_("remove `from __future__ import annotations`, and any quotes around an annotation."),
    ),
}


def create_rule_finding(
    rule: str, sites: Sequence[SourceLocation], fields: dict[str, str]
) -> Finding:
    """Return the finding for `rule`. The last of `sites` is the violation; the rest are context."""
    if rule in MISCOMPILED:
        (title, reason, advice), verdict = MISCOMPILED[rule], _("pyasc can compile this wrongly")
    else:
        (title, reason, advice), verdict = REJECTED[rule], _("pyasc rejects this")
    labels = [*((site, _("this comes first")) for site in sites[:-1]), (sites[-1], verdict)]
    return Finding(
        "not-portable", _(title).format(**fields), labels, _(reason), _(advice).format(**fields)
    )
