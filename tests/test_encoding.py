"""Text decodes to the same string in each documented encoding."""

import codecs

import pytest

from npu_lab.text.encoding import EncodingError, decode_text

SAMPLES = [
    "",
    "x",
    "张",
    "张三",
    "联通",
    "// 誠\r\nint x;",
    '{"名": "作业"}',
    "# coding: gbk\n除法",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_text_round_trips(encoding):
    for text in [*SAMPLES, "int x;\n" * 20_000 + "// 除法"]:
        assert decode_text(text.encode(encoding)) == text


def test_big_endian_utf16_is_decoded():
    assert decode_text(codecs.BOM_UTF16_BE + "张三 x".encode("utf-16-be")) == "张三 x"


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\xff\xff", b"\xff", "int x;".encode("utf-16-le"), b"caf\xe9 "]
)
def test_other_bytes_are_rejected(data):
    with pytest.raises(EncodingError, match="UTF-8, UTF-16 or GBK"):
        decode_text(data)
