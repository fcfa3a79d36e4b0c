"""Decoding the text files that users save."""

import math

import charset_normalizer

from npu_lab.text.i18n import _

# In order of preference. GB18030 is a superset of GBK, and UTF-16 needs its byte order mark.
ENCODINGS = ["utf_8", "utf_16", "gb18030"]


class EncodingError(ValueError):
    """The bytes are not text in a supported encoding. The caller adds the file's name."""


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8, UTF-16 or GBK, without its byte order mark.

    Line ends are unchanged. Raises EncodingError if no encoding fits, or if the text contains NUL.
    """
    # The infinite threshold accepts every valid decoding: source code need not resemble prose.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda candidate: ENCODINGS.index(candidate.encoding), default=None)
    if match is None or "\0" in str(match):
        raise EncodingError(_("not text in UTF-8, UTF-16 or GBK; save it as UTF-8"))
    return str(match)
