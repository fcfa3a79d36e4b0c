"""The Chinese edition keeps up with the English. CONTRIBUTING.md says how to repair it."""

import json
import re
import runpy
import string
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from fontTools.ttLib import TTFont
from matplotlib import font_manager
from matplotlib.text import Text
from slow_kernels import run_variant

import npu_lab as lab
from npu_lab.text.i18n import translate_plot_label
from npu_lab.text.layout import count_columns, wrap_text

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "scripts"))
import build_chinese  # noqa: E402
import update_catalogue  # noqa: E402

HAN = re.compile("[\u4e00-\u9fff]")
CATALOGUE = update_catalogue.read_catalogue()
# The last form of each: Chinese has one form, which stands for the English plural.
PAIRS = [(m.id[-1], m.string[0]) if m.pluralizable else (m.id, m.string) for m in CATALOGUE if m.id]


@pytest.fixture
def chinese(progress_file):
    lab.set_language("zh")
    yield
    lab.set_language("en")


def test_the_catalogue_translates_every_message_and_no_other():
    wanted, held = (
        {m.id for m in one if m.id} for one in (update_catalogue.extract_catalogue(), CATALOGUE)
    )
    advice = "run scripts/update_catalogue.py"
    assert not wanted - held, f"missing; {advice}"
    assert not (held - wanted) | set(CATALOGUE.obsolete), f"obsolete; {advice}"
    assert not [message.id for message in update_catalogue.list_untranslated(CATALOGUE)]


def test_a_translation_keeps_its_fields_and_its_code():
    def list_verbatim_parts(text):
        fields = {(name, spec) for _, name, spec, _ in string.Formatter().parse(text) if name}
        return fields, set(re.findall("`[^`]+`", text))

    assert not [
        pair for pair in PAIRS if list_verbatim_parts(pair[0]) != list_verbatim_parts(pair[1])
    ]


@pytest.mark.parametrize("name", ["NotoSansSC-subset.otf", "NotoSansSC-subset-bold.otf"])
def test_the_font_covers_every_message_and_the_common_characters(name):
    fonts = ROOT / "data" / "fonts" / name, font_manager.findfont("DejaVu Sans")
    covered = {chr(code) for path in fonts for code in TTFont(path).getBestCmap()}
    needed = set("".join(text for _, text in PAIRS) + "啊座，。（）") - {"\n"}
    assert not needed - covered, "run scripts/make_font.py"


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/mistakes/*.py")), ids=lambda p: p.stem)
def test_a_finding_is_chinese_and_fits_its_width(chinese, path):
    try:
        [finding] = lab.profile(runpy.run_path(str(path))["run"], True).findings
    except lab.KernelError as error:
        [finding] = error.findings
    notes = [note for _, note in finding.labels if note]
    assert all(HAN.search(text) for text in [finding.title, finding.why, finding.advice, *notes])
    prose = [line for line in finding.message.splitlines() if HAN.search(line)]
    assert max(map(count_columns, prose)) <= 96


def test_verdicts_hints_and_advice_are_chinese(chinese):
    verdict = repr(lab.check("bell-curve", lambda x: np.exp(-x * x)))
    assert verdict.startswith("bell-curve：尚未通过") and "没有启动任何核函数" in verdict
    assert repr(lab.hint("bell-curve")).startswith("提示 1/3: 从公式的最内层开始")
    [advice, *_] = lab.profile(run_variant, np.ones(2**14 + 8, np.float32), tile=64).advice
    assert "估算可节省" in advice.heading and HAN.search(advice.message)


def test_the_columns_of_cards_and_tables_line_up(chinese):
    run = lab.profile(lab.ops.exp, np.ones(4096, np.float32))
    starts = {count_columns(re.match(r"  .+?  +", line)[0]) for line in repr(run).splitlines()[1:]}
    assert starts == {2 + 2 * len("流水利用率（估算）") + 2}
    [pipes] = [part for part in repr(run.report()).split("\n\n") if part.startswith("各条流水")]
    assert len({count_columns(line) for line in pipes.splitlines()[1:]}) == 1


def test_lines_break_between_characters_but_not_in_code_or_before_punctuation():
    assert wrap_text("先搬入，再算 `a + b`（很快）。", 7) == [
        "先搬",
        "入，再",
        "算",
        "`a + b`",
        "（很",
        "快）。",
    ]


def test_plots_are_chinese_with_no_missing_glyph_or_font(chinese, caplog, recwarn):
    run = lab.profile(lab.ops.exp, np.ones(4096, np.float32), tile=1024, cores=1)
    english, title = next((a.format(*"345"), b.format(*"345")) for a, b in PAIRS if "{0}" in a)
    names = {"title": english, "xlabel": "core", "ylabel": "我的", "levels": {"read": 1}}
    pictures = {
        lab.viz.timeline({"right": run, "wrong": run}): {"MTE2 搬入", "偶数号分块"},
        lab.viz.chart(["input"], {"tile": [1]}, **names): {
            title,
            "核",
            "我的",
            "读",
            "输入",
            "分块",
        },
    }
    for picture, wanted in pictures.items():
        picture.to_png()
        assert wanted <= {text.get_text() for text in picture.findobj(Text)}
    assert not caplog.records and not recwarn.list


@pytest.mark.parametrize("label", ["", "my {0} label {x", "7 of my own", "Run 1.5"])
def test_learner_label_is_not_translated(chinese, label):
    assert translate_plot_label(label) == label


def test_series_stay_distinct_when_labels_translate_alike(chinese):
    series = {"tile": [1], "分块": [2]}
    picture = lab.viz.chart([1], series, title="", xlabel="", ylabel="")
    assert set(series) <= {text.get_text() for text in picture.findobj(Text)}


@pytest.mark.parametrize("name", build_chinese.list_lesson_names())
def test_chinese_lessons_are_up_to_date(name):
    lesson = build_chinese.Lesson(name)
    assert not lesson.list_problems(), f"run scripts/build_chinese.py todo {name[:2]}"
    assert lesson.is_built(), f"run scripts/build_chinese.py build {name[:2]}"


@pytest.mark.parametrize("name", build_chinese.list_lesson_names())
def test_a_stub_with_chinese_comments_is_still_not_attempted(name):
    def list_verdicts(notebook, words):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
        text = "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)
        return re.findall(rf"^([\w-]+){words}", text, re.MULTILINE)

    lesson = build_chinese.Lesson(name)
    built = nbformat.read(lesson.built_path, as_version=4)
    assert list_verdicts(built, "：未作答") == list_verdicts(lesson.english, ": not attempted")


def test_every_chinese_lesson_has_english_source():
    assert not build_chinese.list_orphaned_files()


def create_small_lesson(root, prose=None, code="import npu_lab as lab", **cells):
    for folder in ("notebooks/zh", "translations/zh"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    cells = [nbformat.v4.new_markdown_cell(text, id=name) for name, text in cells.items()]
    cells.append(nbformat.v4.new_code_cell(code, id="imports"))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), root / "notebooks" / "00_a.ipynb")
    if prose:
        (root / "translations" / "zh" / "00_a.md").write_text(prose, encoding="utf-8")
    return build_chinese.Lesson("00_a", root)


def test_missing_stale_and_orphaned_entries_are_named(tmp_path):
    prose = "".join(f"<!-- cell: {name} -->\n文\n" for name in ("a", "b", "link"))
    create_small_lesson(tmp_path, prose, a="One", b="Two", link="[On](01.ipynb)").stamp_markers()
    lesson = create_small_lesson(
        tmp_path, a="One!", c="New", link="[On](01.ipynb)", d="```\nx\n```"
    )
    lesson.stamp_markers()
    problems = lesson.list_problems()
    assert "links" in problems.pop("link")
    assert problems == {"a": "stale", "b": "orphaned", "c": "missing"}
    lesson.stamp_markers(stale_too=True)
    assert "a" not in lesson.list_problems()


@pytest.mark.parametrize(
    "prose", ["文", "<!-- cell: a -->\n<!-- cell:b -->", "<!-- cell: a -->\n" * 2]
)
def test_malformed_file_is_rejected_unmodified(tmp_path, prose):
    lesson = create_small_lesson(tmp_path, prose, a="One")
    with pytest.raises(ValueError, match="00_a.md"):
        lesson.stamp_markers()
    assert lesson.prose_path.read_text(encoding="utf-8") == prose


def test_a_build_has_the_english_code_and_goes_out_of_date_with_it(tmp_path):
    lesson = create_small_lesson(tmp_path, "<!-- cell: a -->\n**猜。**哪个`x**2`？", a="**Guess.**")
    nbformat.write(notebook := lesson.translate_notebook(), lesson.built_path)
    prose, code, switch = (cell.source for cell in notebook.cells)
    assert (prose, code) == ("**猜。** 哪个`x**2`？", "import npu_lab as lab")
    assert switch.startswith('lab.set_language("zh")') and lesson.is_built()
    assert not create_small_lesson(tmp_path, code="import numpy", a="**Guess.**").is_built()


def translate_with_table(root, code, table):
    lesson = create_small_lesson(root, code=code)
    lines = (f"{json.dumps(english)} = {json.dumps(chinese)}" for english, chinese in table.items())
    lesson.table_path.write_text("\n".join(lines), encoding="utf-8")
    return lesson


PYTHON_CELL = """!echo ready
x = {"µs": 1, "the key": "# no comment"}  # it's a table
verdict = "too slow" if x else "fine"
print(f"{x['µs']:.1f} µs (estimate)", x["the key"], verdict, f"{verdict}")"""
CPP_CELL = r"""%%ascendc
#include "kernel_operator.h"
int tile = 8; /* in elements */ char quote = '"';  // your code
AscendC::printf("core %d of %d\n", core, cores);"""


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        (PYTHON_CELL, ["it's a table", "too slow", "fine", "{x['µs']:.1f} µs (estimate)"]),
        (CPP_CELL, ["in elements", "your code", r"core %d of %d\n"]),
    ],
)
def test_comments_and_printed_labels_are_replaced_and_nothing_else(tmp_path, code, wanted):
    missing = translate_with_table(tmp_path, code, {}).list_problems()
    assert [json.loads(phrase) for phrase in missing] == wanted
    lesson = translate_with_table(tmp_path, code, {english: f"文{english}" for english in wanted})
    translated = lesson.translate_notebook().cells[0].source
    assert not lesson.list_problems()
    assert translated.count("文") == len(wanted) and translated.replace("文", "") == code


@pytest.mark.parametrize(
    ("code", "table", "says"),
    [
        ("x = 1", {"old words": "旧"}, "orphaned"),
        ("x = 1  # new words", {"new words": ""}, "missing"),
        ('print(f"sum {x}")', {"sum {x}": "和 {y}"}, "fields"),
        ('print("sum")', {"sum": '"和"'}, "changes the code"),
        ("x = 1  # one", {"one": "一\nx = 2"}, "changes the code"),
        ('%%ascendc\nprintf("%d for %f");', {"%d for %f": "%f 和 %d"}, "fields"),
        ("...  # delete this line", {"delete this line": "删除"}, "删掉这一行"),
    ],
)
def test_invalid_code_entry_is_reported(tmp_path, code, table, says):
    [problem] = translate_with_table(tmp_path, code, table).list_problems().values()
    assert says in problem
