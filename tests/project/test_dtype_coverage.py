import numpy as np
import pytest

import npu_lab as lab

SINGLE_CASE = ("--shape", "3,5", "--dtype", "float16")


def create_definition(op, input_names, dtypes):
    inputs = [{"name": name, "dtype": dtypes} for name in input_names]
    return {"op": op, "inputs": inputs, "outputs": [{"name": "out", "dtype": dtypes}]}


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_untested_dtypes_and_ranges_are_named_and_fail_strict(cli, new, language):
    definition = create_definition("Exp", "x", ["float16", "uint16", "double", "int64"])
    directory = new(definition, "--language", language)
    summary = cli("test", directory, *SINGLE_CASE).splitlines()[-1]
    assert summary.endswith(
        "not tested: uint16, double, int16 outside [-1024, 1024], int64 outside [-1024, 1024]"
    )
    assert "Declared, but not tested" in cli("test", directory, *SINGLE_CASE, "--strict", code=1)


def test_range_that_the_user_accepts_passes_strict_with_a_note(cli, new, edit):
    directory = new(create_definition("Exp", "x", ["float16", "int32"]))
    cli("test", directory, *SINGLE_CASE, "--strict", code=1)
    edit(directory / "cases.py", 'REQUIRED_DTYPES = ["int32"]', "")
    output = cli("test", directory, *SINGLE_CASE, "--strict")
    assert "VALUE_RANGES excludes int32 outside [-1024, 1024]" in output
    assert "not tested" not in output


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_generated_unsigned_add_is_bit_exact(cli, new, language):
    definition = create_definition("Add", "xy", ["uint16", "uint32", "int32", "float16"])
    directory = new(definition, "--language", language)
    assert "not tested" not in cli("test", directory, "--shape", "3,5", "--strict")
    add, rng = lab.load_project(directory), np.random.default_rng(0)
    for dtype in (np.uint16, np.uint32):
        x, y = rng.integers(0, np.iinfo(dtype).max, (2, 1001), dtype, endpoint=True)
        np.testing.assert_array_equal(add(x, y), x + y, strict=True)
    if language == "cpp":
        assert "test passed" in cli("run", directory / "main.cpp", "--project", directory)
