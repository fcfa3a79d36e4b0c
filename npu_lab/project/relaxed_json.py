"""JSON as people type it: comments, trailing commas, single quotes, bare keys and C numbers.

The text is rewritten as strict JSON with the same line numbers, and parsed by the standard library.
A JSON5 parser in pure Python needs tens of seconds for a megabyte, and the compiled ones do not
report duplicate keys.
"""

import json
import re

from npu_lab.text.i18n import _

MAX_DEPTH = 32
# An unterminated string or comment matches too, so that no text is scanned twice.
_STRING = r'"(?:\\.|[^"\\\n])*+"?'
_TOKEN = re.compile(
    rf"""{_STRING}
    | '(?P<single_quoted>(?:\\.|[^'\\\n])*+)(?P<closing_quote>'?)
    | (?P<blank>//[^\n]*|/\*.*?\*/|[^\S\n\t\r ]) | /\*.*
    | (?P<word>[\w$.+-]++)(?P<colon>\s*+:)?""",
    re.VERBOSE | re.DOTALL,
)
_PUNCTUATION = re.compile(rf"{_STRING}|[][{{}}]|,(?=\s*+[]}}])")
_ESCAPES = {"\\'": "'", '"': '\\"'}


def parse_relaxed_json(text: str) -> object:
    """Parse `text`. Raises ValueError for a syntax error, a duplicate key or excessive nesting."""
    depth = 0

    def rewrite_punctuation(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            message = _("lists and objects are nested deeper than the limit of {limit} levels")
            raise ValueError(message.format(limit=MAX_DEPTH))
        return " " if token[0] == "," else token[0]

    strict = _TOKEN.sub(_rewrite_token, re.sub(r"\r\n?", "\n", text))
    strict = _PUNCTUATION.sub(rewrite_punctuation, strict)
    try:
        return json.loads(strict, object_pairs_hook=_create_object, strict=False)
    except json.JSONDecodeError as error:
        message = _("not JSON: line {line}: {reason}, at {text!r}")
        excerpt = strict[error.pos : error.pos + 20].partition("\n")[0]
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ValueError(message.format(line=error.lineno, reason=reason, text=excerpt)) from None


def _rewrite_token(token: re.Match[str]) -> str:
    if token["blank"]:
        return re.sub(r"[^\n]", " ", token["blank"])
    if token["closing_quote"]:
        body = re.sub(
            r'\\.|"', lambda match: _ESCAPES.get(match[0], match[0]), token["single_quoted"]
        )
        return f'"{body}"'
    if token["colon"]:
        return f'"{token["word"]}"{token["colon"]}'
    word = token["word"] or ""
    if re.fullmatch(r"[-+]?(0[xX][\da-fA-F]+|0|[1-9]\d*)", word):
        return str(int(word, 0))
    if re.fullmatch(r"[-+]?((\d++\.\d*+|\.\d++)([eE][-+]?\d+)?|Infinity)", word):
        return json.dumps(float(word))
    return token[0]


def _create_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries: dict[str, object] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(_('Duplicate key "{key}"').format(key=key[:80]))
        entries[key] = value
    return entries
