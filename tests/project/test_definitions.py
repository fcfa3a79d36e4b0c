import json
from pathlib import Path

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.project.definition import parse_definition, read_json

TEXT = (Path(__file__).with_name("definitions") / "quantize.json").read_text(encoding="utf-8")
COMMENTED = "// 量化算子, see https://example.org\n" + TEXT.replace("}\n  ]", "}, /* last */\n  ]")


def create_definition(**changes):
    x, y = {"name": "x", "type": "fp16"}, {"name": "y", "type": "fp16"}
    return {"op": "Thing", "input_desc": [x], "output_desc": [y]} | changes


def create_definition_with_input(**fields):
    return create_definition(input_desc=[{"name": "x", "type": "fp16"} | fields])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_definition_is_independent_of_encoding(cli, tmp_path, encoding):
    (tmp_path / "saved.json").write_bytes(COMMENTED.replace("\n", "\r\n").encode(encoding))
    cli("new", tmp_path / "op", "--from", tmp_path / "saved.json")
    stored = json.loads((tmp_path / "op" / "op.json").read_bytes())
    assert stored["format_version"] == 1
    assert stored["inputs"][0]["dtype"] == ["float32", "int8", "int64"]
    assert stored["attrs"] == [
        {"name": "scale", "type": "float"},
        {"name": "signed", "type": "bool", "default": True},
        {"name": "axes", "type": "list_int", "default": [0, 1]},
        {"name": "mode", "type": "str", "default": "就近"},
    ]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"op": "A",\n "inputs"：[]}', "line 2"),
        ('{"op": "A", "op": "B"}', 'Duplicate key "op"'),
        ([], "the top level is []"),
        (create_definition(op=3), "op is 3"),
        (
            [create_definition(), create_definition(op="Other")],
            '["Thing", "Other"]: choose one of these with --op',
        ),
        ({"op": "A"}, "inputs or input_desc is missing"),
        (create_definition(output_desc=["y"]), 'output_desc[0] is "y"'),
        (create_definition_with_input(type=["fp16", "fp17"]), 'input_desc[0].type is "fp17"'),
        (create_definition_with_input(type="double"), '["double"]: the vector unit cannot'),
        (create_definition_with_input(dtype="float"), 'input_desc[0].dtype is "float"'),
        (create_definition_with_input(format="XY"), 'input_desc[0].format is "XY"'),
        (create_definition_with_input(shape=[2, -3]), "input_desc[0].shape is [2, -3]"),
        (create_definition_with_input(shape=[2.5]), "input_desc[0].shape is [2.5]"),
        (
            create_definition_with_input(Shapes=[4]),
            'input_desc[0].Shapes is [4]: did you mean "shape"?',
        ),
        (create_definition_with_input(name=""), 'input_desc[0].name is ""'),
        (
            create_definition(input_desc=[{"name": "x", "type": "fp16"}] * 2),
            'input_desc[1].name is "x"',
        ),
        (create_definition(attr=[{"name": "a", "type": "graph"}]), 'attr[0].type is "graph"'),
        (
            create_definition(attr=[{"name": "a", "type": "int", "default": 1.5}]),
            "attr[0].default is 1.5",
        ),
        (
            create_definition_with_input(type=["fp16"] * 3)
            | {"output_desc": [{"name": "y", "type": "fp16,fp32"}]},
            "input_desc[0] lists 3",
        ),
    ],
)
def test_invalid_definition_reports_field_and_writes_no_file(cli, tmp_path, document, message):
    text = document if isinstance(document, str) else json.dumps(document)
    (tmp_path / "bad.json").write_text(text, encoding="utf-8")
    assert message in cli("new", tmp_path / "a" / "b", "--from", tmp_path / "bad.json", code=1)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


def create_tensors(names, shapes):
    return [{"name": name, "type": "float", "shape": shape} for name, shape in zip(names, shapes)]


@pytest.mark.parametrize("shape", [[], [1], [16], [8, 1], [1, 16]])
def test_add_broadcasts_its_second_input(cli, new, shape):
    inputs, outputs = create_tensors("xy", [[-1, 16], shape]), create_tensors("z", [[-1, 16]])
    directory = new({"op": "AddCustom", "inputs": inputs, "outputs": outputs})
    cli("test", directory)
    x, y = (np.random.default_rng(0).random(size).astype(np.float32) for size in ([8, 16], shape))
    np.testing.assert_array_equal(lab.load_project(directory)(x, y), x + y)


@pytest.mark.parametrize(
    ("inputs", "output"), [([[4, 8]], [8, 4]), ([[-1, 8], [8, 5]], [-1, 5]), ([[4, 8]], [])]
)
def test_shapes_that_no_template_covers_still_make_a_working_project(cli, new, inputs, output):
    directory = new(
        {
            "op": "Odd",
            "inputs": create_tensors("ab", inputs),
            "outputs": create_tensors("c", [output]),
        }
    )
    cli("test", directory)
    assert "EXAMPLE" in (directory / "host.py").read_text(encoding="utf-8")


def test_a_shape_too_large_to_test_gets_dynamic_leading_sizes(cli, new):
    full = [1024, 512, 768]
    inputs = create_tensors(["x", "gamma", "beta"], [full, [768], [768]])
    directory = new({"op": "LayerNorm", "inputs": inputs, "outputs": create_tensors("y", [full])})
    assert "declares [-1, -1, 768]" in cli("test", directory, "--shape", "2,3,4", code=1)


def test_unsupported_dtypes_are_substituted_or_omitted(cli, tmp_path):
    less = create_definition_with_input(
        type=["double", "fp16", "uint32"], format=None, param_type="REQUIRED"
    )
    less |= {"output_desc": [{"name": "y", "type": "bool"}], "attr": {"axes": [0], "eps": 0.5}}
    (tmp_path / "less.json").write_text(json.dumps(less))
    output = cli("new", tmp_path / "op", "--from", tmp_path / "less.json")
    assert "bool is held as uint8" in output and "double is left out" in output
    rows = cli("test", tmp_path / "op", "--shape", "7,83").split("\n\n")[0].splitlines()[2:]
    assert {row.split()[0] for row in rows} == {"float16", "int32"}
    assert lab.load_project(tmp_path / "op").__wrapped__.__defaults__ == ([0], 0.5)


def test_op_option_selects_operator_from_list(cli, tmp_path):
    (tmp_path / "two.json").write_text(
        json.dumps([create_definition(), create_definition(op="ExpCustom")])
    )
    cli("new", tmp_path / "op", "--from", tmp_path / "two.json", "--op", "ExpCustom")
    assert lab.load_project(tmp_path / "op")(np.zeros(3, np.float16)).tolist() == [1, 1, 1]


def test_an_output_dtype_that_no_input_selects_is_reported(cli, tmp_path):
    cast = create_definition(output_desc=[{"name": "y", "type": ["float", "int32"]}])
    (tmp_path / "cast.json").write_text(json.dumps(cast))
    assert "is never int32" in cli("new", tmp_path / "op", "--from", tmp_path / "cast.json")
    assert lab.load_project(tmp_path / "op")(np.ones(3, np.float16)).dtype == np.float32


@pytest.mark.parametrize("template", ["elementwise", "rowwise"])
def test_special_characters_in_names_are_escaped(cli, new, tmp_path, template):
    code = '"""\nraise SystemExit(9) #\'\\'
    names = [code, "../up", "class", "输入", "1st", "np", "tile", "stream", "x", "x_gm", "range"]
    attrs = [{"name": name, "type": "float", "default": 1} for name in ("debug", "x", "None", "rt")]
    document = {
        "op": "{{ 1 / 0 }}" + code,
        "inputs": [{"name": name, "dtype": "float"} for name in names],
        "outputs": [{"name": name, "dtype": "float"} for name in ("x", "reference", "asc")],
        "attrs": [*attrs, {"name": "note", "type": "string", "default": code}],
    }
    directory = new(document, "--template", template)
    cli("test", directory, "--shape", "3,5", "--save-bin")
    stored = json.loads((directory / "op.json").read_bytes())
    assert stored["op"] == document["op"]
    assert [entry.get("declared_as", entry["name"]) for entry in stored["inputs"]] == names
    assert lab.load_project(directory).__wrapped__.__defaults__[-1] == code
    assert len(list((directory / "input").iterdir())) == len(names)
    assert {path.name for path in tmp_path.iterdir()} == {"given.json", "my_op"}


@pytest.mark.parametrize(
    ("words", "dtypes"),
    [
        (["IndexNumberType"], ["int32", "int64"]),
        (["quantizedtype"], ["int8", "uint8", "int16", "int32"]),
        ("numbertype", ["float16", "float32", "int8", "int16", "int32", "int64", "uint8"]),
        (["ge::DT_BF16", "torch.half", "I8_NHWC"], ["bfloat16", "float16", "int8"]),
        ("DT_FLOAT，int32_t, hifloat8", ["float32", "int32"]),
    ],
)
def test_dtype_aliases_are_resolved(words, dtypes):
    document = create_definition_with_input(type=words, format="ge::FORMAT_FRACTAL_ZZ")
    assert [given for (given,) in parse_definition(document).combinations] == dtypes


def test_dtype_groups_of_different_lengths_form_cartesian_product():
    inputs = [{"name": "x", "type": "realnumbertype"}, {"name": "at", "type": "IndexNumberType"}]
    outputs = [{"name": "y", "type": "realnumbertype"}]
    combinations = parse_definition(
        create_definition(input_desc=inputs, output_desc=outputs)
    ).combinations
    assert combinations["float16", "int64"] == combinations["float16", "int32"] == ("float16",)


@pytest.mark.parametrize(
    ("kind", "given", "default"),
    [
        ("list_int", "{0, -1}", [0, -1]),
        ("list(int)", {}, []),
        ("ints", 3, [3]),
        ("ListListInt", "{{1}, {2, 3}}", [[1], [2, 3]]),
        ("list_float", "[1e-5f, -inf]", [1e-5, -np.inf]),
        ("Float", "-inf", -np.inf),
        ("int64", "+2", 2),
        ("bool", 1, True),
        ("string", '"mean"', "mean"),
        ("string", "𠮷", "𠮷"),
        ("type", "DT_FLOAT16", 1),
    ],
)
def test_default_value_notations_are_parsed(new, kind, given, default):
    directory = new(create_definition(attr=[{"name": "a", "type": kind, "default_value": given}]))
    assert repr(lab.load_project(directory).__wrapped__.__defaults__) == repr((default,))


@pytest.mark.parametrize(
    "names", [("gamma", "beta"), ("beta", "gamma"), ("bias", "weight"), ("offset", "scale")]
)
def test_layer_norm_scales_by_gamma_in_any_input_order(new, names):
    inputs, outputs = create_tensors(["x", *names], [None] * 3), create_tensors("y", [None])
    layer_norm = lab.load_project(new({"op": "LayerNorm", "inputs": inputs, "outputs": outputs}))
    values = [3 if name in ("gamma", "weight", "scale") else 10 for name in names]
    y = layer_norm(np.float32([[-1, 1]]), *(np.float32([value] * 2) for value in values))
    np.testing.assert_allclose(y, [[7, 13]], 1e-4)


def test_a_gradient_of_gamma_has_a_value_for_each_column(cli, tmp_path):
    source = Path(__file__).with_name("definitions") / "layer_norm_grad.json"
    output = cli("new", tmp_path / "op", "--from", source)
    assert "gamma, dgamma, dbeta are taken to have a value for each column of dy" in output
    x, column = np.ones((3, 5), np.float32), np.ones((3, 1), np.float32)
    outputs = lab.load_project(tmp_path / "op")(x, x, column, column, x[0])
    assert [output.shape for output in outputs] == [(3, 5), (5,), (5,)]


def test_in_place_operator_gets_output_and_note(cli, tmp_path):
    (tmp_path / "eye.json").write_text(json.dumps(create_definition(output_desc=[])))
    assert "declares no output" in cli("new", tmp_path / "op", "--from", tmp_path / "eye.json")
    assert lab.load_project(tmp_path / "op")(np.float16([3])) == 9


def test_relaxed_syntax_gives_the_same_definition_as_strict_json(tmp_path):
    (tmp_path / "relaxed.json").write_text(
        """/* "header" */ {op: 'Thing', // it's a comment, [
        inputs: [{name: 'x', type: ['fp16',], shape: [0x10, +2,],},], 'outputs': [],
        attrs: {eps: .5, url: 'http://a/*b*/, ]', quote: 'it\\'s "q"'}}"""
    )
    assert read_json(tmp_path / "relaxed.json") == {
        "op": "Thing",
        "inputs": [{"name": "x", "type": ["fp16"], "shape": [16, 2]}],
        "outputs": [],
        "attrs": {"eps": 0.5, "url": "http://a/*b*/, ]", "quote": 'it\'s "q"'},
    }


def test_a_definition_just_below_the_size_limit_is_read(cli, tmp_path):
    operators = [create_definition(op=f"Op{index}") for index in range(9000)]
    (tmp_path / "large.json").write_text("// comment\n" + json.dumps(operators))
    assert 900_000 < (tmp_path / "large.json").stat().st_size < 2**20
    cli("new", tmp_path / "op", "--from", tmp_path / "large.json", "--op", "Op8999")
    assert json.loads((tmp_path / "op/op.json").read_bytes())["op"] == "Op8999"


OVERSIZED_DEFINITIONS = {
    "larger than 1 MiB": " " * 2**20 + "{}",
    "limit of 32 levels": "[" * 100_000,
    "input_desc has 5,000 entries, and the limit is 128": create_definition(
        input_desc=create_tensors(map(str, range(5000)), [None] * 5000)
    ),
    "input_desc[0].type has 5,000 entries": create_definition_with_input(type=["fp16"] * 5000),
    "attr[0].default has 5,000 entries": create_definition(attr={"axes": [0] * 5000}),
    "dtype groups has 9,000 entries": create_definition(
        input_desc=[{"name": name, "type": name} for name in ("all", "basictype", "numbertype")]
    ),
}


@pytest.mark.parametrize("message", OVERSIZED_DEFINITIONS)
def test_oversized_definition_reports_limit(cli, tmp_path, message):
    document = OVERSIZED_DEFINITIONS[message]
    text = document if isinstance(document, str) else json.dumps(document)
    (tmp_path / "op.json").write_text(text)
    assert message in cli("new", tmp_path / "op", "--from", tmp_path / "op.json", code=1)


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_a_generated_add_is_exact_on_large_int32_values(cli, new, language):
    x, y, z = ({"name": name, "type": ["float16", "int32"]} for name in "xyz")
    project = new({"op": "AddCustom", "inputs": [x, y], "outputs": [z]}, "--language", language)
    values = np.random.default_rng(0).integers(-(2**30), 2**30, (2, 999), np.int32)
    np.testing.assert_array_equal(lab.load_project(project)(*values), values[0] + values[1])
    cli("test", project, "--strict", "--shape", "7,83")


def test_a_generated_add_on_int64_is_marked_as_an_example(cli, new):
    x, y, z = ({"name": name, "type": "int64"} for name in "xyz")
    project = new({"op": "AddCustom", "inputs": [x, y], "outputs": [z]})
    assert "marked EXAMPLE" in cli("test", project, "--strict", "--shape", "7,83", code=1)
    definition = project.with_name("given.json")
    assert "rounds them above 2^24" in cli("new", project.with_name("again"), "--from", definition)
