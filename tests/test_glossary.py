"""The Chinese edition uses one term for each concept: none that docs/glossary.md rejects."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CHINESE_SOURCES = [
    *sorted(ROOT.glob("translations/zh/*")),
    *sorted(ROOT.glob("npu_lab/course/content/quizzes/zh/*.toml")),
    ROOT / "npu_lab" / "locales" / "zh.po",
    ROOT / "README.zh.md",
]


def read_rejected_variants():
    """Return the glossary's rejected variants, each mapped to the term that replaces it."""
    glossary = (ROOT / "docs" / "glossary.md").read_text(encoding="utf-8")
    section = glossary.split("## Rejected variants")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return {variant: term for _, term, variants in rows[1:] for variant in variants.split("，")}


def find_rejected_variants(text):
    """Return (line number, variant, replacement) for each rejected variant in `text`."""
    variants = read_rejected_variants()
    return [
        (line_number, variant, term)
        for line_number, line in enumerate(text.splitlines(), start=1)
        for variant, term in variants.items()
        if variant in line
    ]


def test_rejected_variant_is_reported_with_line_and_replacement():
    text = "拖动交互图的滑块。\n拖动交互面板的滑块。"
    assert find_rejected_variants(text) == [(2, "交互面板", "交互图")]


@pytest.mark.parametrize("path", CHINESE_SOURCES, ids=lambda path: path.name)
def test_chinese_source_has_no_rejected_variant(path):
    assert not find_rejected_variants(path.read_text(encoding="utf-8"))
