"""Hints for compile errors, especially for nonexistent API calls that appear in tutorials."""

import difflib
import math
import re
from dataclasses import dataclass
from functools import cached_property

from npu_lab.ascendc.toolchain.declarations import read_declarations
from npu_lab.ascendc.toolchain.sources import Source, find_bracket_end, split_arguments
from npu_lab.library.unsupported import find_alternative
from npu_lab.text.i18n import N_, _

_UNKNOWN = re.compile(
    r"(?:undeclared (?:identifier|template)|unknown type name|no (?:member|type|template) named)"
    r" '(\w+)'(?: in (?:namespace )?'([^']*)')?"
)
_NO_MATCH = re.compile(r"no matching (?:member )?function for call to '(\w+)'")
_CONFLICT = re.compile(r"deduced conflicting types for parameter '\w+' \('(.*?)' vs\. '(.*?)'\)")
_CALL = re.compile(r"(?:\w*\s*(?:::|\.)\s*)*(\w+)\s*(?:<[^(){};]*>)?\s*\(")
_BYTE_POINTER = re.compile(
    r"parameter of type '([\w ]+) \*' with an \w+ of type 'uint8_t \*'"
    r"|conversion from 'uint8_t \*' to '([\w ]+) \*'"
)
_TENSOR_AS_NUMBER = re.compile(
    r"(from|to|type) '(const )?(Local|Global)Tensor<[^']*' to '(float|half|u?int)"
    r"|invalid operands.*Tensor<"
)
# The errors that follow a class definition without its semicolon.
_MISSING_SEMICOLON = re.compile(
    r"expected unqualified-id|expected ';' after (class|struct)|cannot combine with previous"
    r"|cannot be defined in the result type"
)
_CLASS = re.compile(r"\b(?:class|struct)\s+\w+[^;(){}]*\{")

# Names that Ascend C does not have, and the equivalent call.
_NONEXISTENT_CALLS = {
    r"(?i)dma_?copy\w*|memcpy\w*|copy_?(data|(to|from)_?\w+)|(load|store)(_?tensor)?": (
        "DataCopy(dst, src, count)"
    ),
    r"(?i)get_?(core|block|thread)_?(id|index)|core_?id|blockIdx|threadIdx": "GetBlockIdx()",
    r"(?i)get_?(core_?(num|count)|block_?(dim|count))|(block|grid)Dim": "GetBlockNum()",
    r"(?i)_*sync_?threads|barrier|sync": "PipeBarrier<PIPE_ALL>()",
    r"(?i)alloc(ate)?_?(local\w*|ub\w*|buffer)|ub_?(m?alloc)": "queue.AllocTensor<T>()",
    r"(?i)en_?queue|push": "queue.EnQue(tensor)",
    r"(?i)de_?queue|pop": "queue.DeQue<T>()",
    r"(?i)set_?(global_?)?(addr(ess)?|buffer|tensor)": "tensor.SetGlobalBuffer((__gm__ T*)x)",
    r"(?i)mul(tiply)?_?scalar": "Muls(dst, src, scalar, count)",
    r"(?i)add_?scalar": "Adds(dst, src, scalar, count)",
    r"TQueue|Queue": "TQue<TPosition::VECIN, 2>",
    r"float16|fp16|__half|half_t": "half",
}
# The names in C or pyasc that differ from Ascend C's in more than letter case and underscores.
_OTHER_NAMES = {"log": "Ln", "pow": "Power", "fabs": "Abs", "ceildiv": "DivCeil"} | {
    f"bitwise{name.lower()}": name for name in ("And", "Or", "Not")
}
# The chip has no Subs or Divs.
_SCALAR_REWRITES = {
    "Sub": "Adds(dst, src, static_cast<T>(-scalar), count)",
    "Div": "Muls(dst, src, static_cast<T>(1.0f / scalar), count)",
}
_QUEUE_CALLS = {"AllocTensor", "EnQue", "DeQue", "FreeTensor"}
# C's mathematical functions that a core lacks, and the instructions for each.
_MATH_INSTRUCTIONS = {"exp": "Exp", "log": "Ln", "pow": "Ln, Muls, Exp", "tanh": "Tanh"}
# These hints depend only on the text of the message and its notes.
_BY_MESSAGE = {
    r"'(AllocTensor|DeQue|Get)'.*couldn't infer template argument": N_(
        "Say the type of the elements, as in AllocTensor<half>()."
    ),
    r"call to 'InitBuffer'": N_(
        "A queue takes InitBuffer(queue, buffers, bytes), and a TBuf takes InitBuffer(buf, bytes)."
    ),
    r"'DataCopy(Pad)?'.*could not match '(const )?(Local|Global)Tensor<T>' against '[^']*\*'": N_(
        "A copy takes tensors, not pointers. Wrap the pointer in a GlobalTensor with "
        "SetGlobalBuffer."
    ),
    r"cannot be narrowed": N_("Between braces, C++ converts no number by itself: use static_cast."),
    r"<U\+(FF..|300[12]|201[89CD])>": N_(
        "This is a full-width character from a Chinese input method. Type it again in ASCII."
    ),
}


@dataclass
class ErrorContext:
    """The user's code at an error."""

    source: Source
    line: int
    column: int

    @cached_property
    def call(self) -> re.Match[str] | None:
        """The call that starts at the error. Group 1 is the function's name."""
        return _CALL.match(self.source.code, self.source.get_offset(self.line, self.column))

    @cached_property
    def arguments(self) -> list[str]:
        return list(split_arguments(self.source.code, self.call.end() - 1)) if self.call else []

    @cached_property
    def has_tensor_arguments(self) -> bool:
        """Whether an argument is a tensor, or there are more than any scalar function takes."""
        return len(self.arguments) > 2 or any(map(self.is_tensor, self.arguments))

    def is_tensor(self, expression: str) -> bool:
        """Return whether `expression` is a variable that is declared as a tensor, or its slice."""
        name = re.fullmatch(r"\s*(\w+)\s*(?:\[.*\])?\s*", expression)
        declaration = rf"Tensor<[^;()]*?>[&\s]*(?:\w+,\s*)*{name and name[1]}\b"
        return bool(name and re.search(declaration, self.source.code))

    def defines_function(self, name: str) -> bool:
        definition = rf"\w[\s*&>:]+{name}\s*\([^;{{}}()]*\)\s*(?:const\s*)?\{{"
        return bool(re.search(definition, self.source.code))

    def follows_class(self) -> bool:
        """Return whether the last token before the error's line is a class's closing brace."""
        code = self.source.code[: self.source.get_offset(self.line, 1)].rstrip()
        ends = (find_bracket_end(f"{code} ", match.end() - 1) for match in _CLASS.finditer(code))
        return len(code) in ends


def is_unsupported(message: str, context: ErrorContext) -> bool:
    """Return whether an error is about a part of Ascend C that we do not emulate."""
    unknown = _UNKNOWN.search(message)
    if unknown is None or _is_users_name(unknown[1], unknown[2] or "", context):
        return "not emulated" in message
    return unknown[1] not in read_declarations() and bool(find_alternative(unknown[1]))


def explain_error(message: str, notes: list[str], context: ErrorContext) -> tuple[str, str]:
    """Return the message to show for an error, and a hint, which is "" if none is certain."""
    if _MISSING_SEMICOLON.search(message) and context.follows_class():
        return message, _("A class needs a semicolon after its last brace. Is one missing above?")
    if match := re.match(r"'(\w+)(?:<.*>)?' is unavailable: not emulated", message):
        text = _("this form of `{name}` is not emulated")
        return text.format(name=match[1]), _list_forms(match[1])
    if match := re.match(r"'(.*)' file not found", message):
        return message, _explain_missing_header(match[1], context.source)
    if match := _UNKNOWN.search(message):
        return _explain_unknown_name(message, match[1], match[2] or "", context)
    details = " ".join([message, *notes])
    if hint := _explain_lowercase_call(details, context):
        return message, hint
    if hint := _explain_type_error(details, context):
        return message, hint
    for pattern, hint in _BY_MESSAGE.items():
        if re.search(pattern, details):
            return message, _(hint)
    match = _NO_MATCH.match(message)
    return message, _explain_no_match(match[1], details, context) if match else ""


def _explain_lowercase_call(details: str, context: ErrorContext) -> str:
    """C++ has its own `sqrt`, `max` and `and`, so such a call gives no undeclared name."""
    keyword = re.match(r"\s*(and|or)\s*\(.*,.*,", context.source.get_line(context.line))
    call = keyword or context.call
    if call is None or not call[1].islower() or context.defines_function(call[1]):
        return ""
    declaration = read_declarations().get(_find_api_name(call[1]))
    takes_tensors = "Tensor<" in details or any(map(context.is_tensor, context.arguments))
    if declaration and (keyword or takes_tensors or "_" in call[1]) and not declaration.is_method:
        text = _("`{name}` does not take these arguments. Write {form}.")
        return text.format(name=call[1], form=declaration.forms[0])
    return ""


def _explain_missing_header(name: str, includer: Source) -> str:
    if includer.is_cell:
        text = _(
            "If it is a cell that starts with `%%ascendc {name}`, run that cell first. If it is a "
            "file, put it beside the notebook, or name its directory with `%%ascendc -I DIRECTORY`."
        )
        return text.format(name=name)
    return _(
        "The file is looked for beside the one that includes it, and then in the include "
        "directories: include_dirs=[...] for lab.load_ascendc, and -I for npu-lab run."
    )


def _explain_type_error(details: str, context: ErrorContext) -> str:
    if match := _BYTE_POINTER.search(details):
        text = _("GM_ADDR points to bytes. Cast it to the element type, as in (__gm__ {type}*)x.")
        return text.format(type=match[1] or match[2])
    target = re.search(r"(\w+\[.*?\])\s*[-+*/]?=", context.source.get_line(context.line))
    assigns_element = "no viable overloaded" in details and target and context.is_tensor(target[1])
    if assigns_element or _TENSOR_AS_NUMBER.search(details):
        return _(
            "A tensor is not a number, and tensor[i] is the tensor from element i on. Use "
            "GetValue(i) and SetValue(i, value) for one element, and an instruction such as Add "
            "for many."
        )
    return ""


def _is_users_name(name: str, owner: str, context: ErrorContext) -> bool:
    """Return whether `name` is looked up in one of the user's types, or is defined too late."""
    type_name = re.sub(r"^const |<.*", "", owner)
    is_builtin = type_name in ("", "AscendC", "std", "the global namespace", *read_declarations())
    return not is_builtin or context.defines_function(name)


def _explain_unknown_name(
    message: str, name: str, owner: str, context: ErrorContext
) -> tuple[str, str]:
    if name == "NpuLabTiling":
        return _("GET_TILING_DATA does not know which struct to read"), _(
            "Write REGISTER_TILING_DEFAULT(YourStruct); before it, or keep the header with "
            "BEGIN_TILING_DATA_DEF in op_host/, beside op_kernel/."
        )
    if re.fullmatch(r"(ORIG_)?DTYPE_\w+", name):
        return message, _explain_dtype_macro(name.removeprefix("ORIG_"), context.source)
    if _is_users_name(name, owner, context):
        return message, ""
    if name in read_declarations() or name in ("AscendC", "GM_ADDR", "__global__", "__aicore__"):
        return message, _explain_scope(name, owner)
    if find_alternative(name):
        return _("`{name}` is not emulated").format(name=name), _explain_unsupported(name)
    if name == "asc" and context.call:  # pyasc's prefix
        hint = _suggest_call(f"asc.{context.call[1]}", "", context)
    elif name.removesuffix("f") in _MATH_INSTRUCTIONS and not context.has_tensor_arguments:
        hint = _(
            "The scalar unit has no `{name}`. Put the number in a tensor with Duplicate, use "
            "{instead} on that, and read the result with GetValue(0). Host code can include "
            "<cmath>."
        ).format(name=name, instead=_MATH_INSTRUCTIONS[name.removesuffix("f")])
    elif (guess := re.search(r"did you mean '(\w+)'", message)) and context.defines_function(
        guess[1]
    ):
        hint = ""  # It is a misspelling of one of the user's functions.
    else:
        is_used = owner or re.search(rf"\b{name}\s*[(<.]", context.source.get_line(context.line))
        may_be_api = (is_used or "type" in message) and (
            owner != "std" or any(map(context.is_tensor, context.arguments))
        )
        hint = _suggest_call(name, owner, context) if may_be_api else ""
    return message.partition("; did you mean")[0] if hint else message, hint


def _explain_dtype_macro(name: str, source: Source) -> str:
    if source.is_cell:
        return _("Define it on the cell's first line: %%ascendc -D {name}=half").format(name=name)
    return _(
        "An operator's build defines such a macro for each input and output of its OpDef. With "
        'lab.load_ascendc, pass defines={{"{name}": "half"}}.'
    ).format(name=name)


def _explain_scope(name: str, owner: str) -> str:
    """Explain why the compiler did not find the Ascend C name `name` in the scope `owner`."""
    declaration = read_declarations().get(name)
    if owner.startswith("TPipe") and name in _QUEUE_CALLS:
        text = _(
            "{name} belongs to a TQue. The TPipe only gives a queue its memory, in InitBuffer."
        )
        return text.format(name=name)
    if owner:
        return ""
    if declaration and declaration.is_method:
        text = _("{name} is a method. Call it on an object, as in object.{form}.")
        return text.format(name=name, form=declaration.forms[0])
    return _(
        'Ascend C needs #include "kernel_operator.h", and its names need `AscendC::` or '
        "`using namespace AscendC;`."
    )


def _explain_unsupported(name: str) -> str:
    text = _("Ascend C has it, but the emulator does not. Use {instead}.")
    return text.format(instead=find_alternative(name))


def _suggest_call(spelling: str, owner: str, context: ErrorContext) -> str:
    """Suggest the API call for `spelling`: `asc.data_copy` is DataCopy, `VectorAdd` is Add."""
    name, declarations = spelling.removeprefix("asc."), read_declarations()
    api_name = _find_api_name(name)
    form = next((call for key, call in _NONEXISTENT_CALLS.items() if re.fullmatch(key, name)), "")
    if not (api_name or form):
        api_name = "".join(map(str.capitalize, _OTHER_NAMES.get(name, name).split("_")))
        if context.has_tensor_arguments and find_alternative(api_name):
            text = _("Ascend C calls it `{name}`, which is not emulated. Use {instead}.")
            return text.format(name=api_name, instead=find_alternative(api_name))
        api_name = _find_similar_api_name(name)
    if owner.startswith("TPipe") and api_name in _QUEUE_CALLS:
        return _explain_scope(api_name, owner)
    if api_name:
        declaration = declarations[api_name]
        if declaration.is_method and not owner:
            return _explain_scope(api_name, owner)
        # A scalar function such as `ceil` or `div` is no misspelling of an instruction.
        is_scalar_call = context.call and not context.has_tensor_arguments and name.islower()
        if is_scalar_call and (declaration.is_instruction or hasattr(math, name)):
            return ""
        form = declaration.forms[0]
    text = _("Ascend C has no `{name}`. Write {real}.")
    return text.format(name=spelling, real=form) if form else ""


def _find_api_name(name: str) -> str:
    """Return the declared name that is `name` in Ascend C's spelling, or ""."""
    by_lowercase = {candidate.lower(): candidate for candidate in read_declarations()}
    normalized = name.lower().replace("_", "")
    unprefixed = re.sub(r"^(vector|vec|ascendc?|tensor|v)", "", normalized)
    without_suffix = normalized.removesuffix("f")  # as in expf
    spellings = (normalized, unprefixed, without_suffix)
    names = (
        by_lowercase.get(_OTHER_NAMES.get(candidate, candidate).lower()) for candidate in spellings
    )
    return next(filter(None, names), "")


def _find_similar_api_name(name: str) -> str:
    by_lowercase = {candidate.lower(): candidate for candidate in read_declarations()}
    similar = difflib.get_close_matches(name.lower().replace("_", ""), by_lowercase, 1, cutoff=0.85)
    return by_lowercase[similar[0]] if similar else ""


def _explain_no_match(name: str, details: str, context: ErrorContext) -> str:
    declarations = read_declarations()
    if name not in declarations or context.defines_function(name):
        return ""
    conflict = _CONFLICT.search(details)
    if conflict and "Tensor<" in conflict[2] and "Tensor<" not in conflict[1]:
        return _explain_tensor_as_scalar(name)
    if conflict:
        hint = _(
            "Its tensors and its scalar must have one type, and here {first} meets {second}. Write "
            "a scalar as static_cast<{first}>(value), and convert a tensor with Cast."
        )
        return hint.format(first=conflict[1], second=conflict[2])
    if not declarations[name].is_instruction or name.startswith("DataCopy"):
        return _list_forms(name)
    if "against 'GlobalTensor" in details:
        return _("The vector unit can reach only UB. Bring the data into a LocalTensor first.")
    has_scalar = re.search(r"Tensor<\w+>' against '(const )?(float|half|double|u?int)", details)
    if has_scalar and len(context.arguments) == 4 and f"{name}s" in declarations:
        text = _("{name} takes two tensors. For a tensor and a scalar, write {form}.")
        return text.format(name=name, form=declarations[f"{name}s"].forms[0])
    if has_scalar and len(context.arguments) == 4 and name in _SCALAR_REWRITES:
        if context.is_tensor(context.arguments[1]):
            text = _("{name} takes two tensors. For a tensor and a scalar, write {form}.")
            return text.format(name=name, form=_SCALAR_REWRITES[name])
    if context.call and not context.has_tensor_arguments:
        return _(
            "{name} works on tensors in UB, and returns nothing: {usage}. For a single number, put "
            "it in a tensor with Duplicate, and read the result with GetValue(0)."
        ).format(name=name, usage=declarations[name].forms[0])
    return _list_forms(name)


def _explain_tensor_as_scalar(name: str) -> str:
    hint = _("{name} takes a scalar. Pass one element, as tensor.GetValue(i).").format(name=name)
    if variant := read_declarations().get(name.removesuffix("s")) if name.endswith("s") else None:
        return hint + " " + _("For two tensors, write {form}.").format(form=variant.forms[0])
    return hint


def _list_forms(name: str) -> str:
    declaration = read_declarations().get(name)
    forms = "; ".join(declaration.forms) if declaration else ""
    return _("Its forms are: {forms}.").format(forms=forms) if forms else ""
