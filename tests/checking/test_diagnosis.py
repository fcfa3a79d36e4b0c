"""A diagnosis is given where the values show it, and withheld where they do not."""

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.checking.comparison import Mismatch
from npu_lab.checking.diagnosis import diagnose
from npu_lab.machine.tolerance import Tolerance


@asc.jit
def copy_kernel(x, y, share: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * share)
    local = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, tile)
    for start in range(0, share, tile):
        count = tile if share - start > tile else share - start
        asc.data_copy(local, x_gm[start:], count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[start:], local, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def create_mismatch(edit, shape=(1024,), cores=1, seed=0):
    """A right output after `edit`, as a kernel stores it in tiles of 128."""

    def host(x):
        y = np.zeros_like(x)
        copy_kernel[cores](x, y, x.size // cores, 128)
        return y

    expected = np.random.default_rng(seed).uniform(1, 2, shape)
    got = expected.astype(np.float32)
    edit(got)
    return Mismatch(
        got,
        expected,
        Tolerance(1e-7).compute_error_ratios(got, expected) > 1,
        lab.profile(host, got),
    )


ROWS = {"shape": (8, 80)}


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        (lambda y: y[-5:].fill(0), {}, "Only the last 5 elements are wrong: the tail"),
        (lambda y: y[128:].fill(0), {}, "Only the first tile, of 128 elements"),
        (lambda y: y[1:].fill(0), ROWS, "Only the first row"),
        (lambda y: np.copyto(y, np.tile(y[:128], 8)), {}, "From element 128 on"),
        (lambda y: y.reshape(-1, 128)[:, 32:].fill(0), {}, "wrong from its element 32 on"),
        (lambda y: y[:, 64:].fill(0), ROWS, "right up to column 64"),
        (lambda y: y[256:512].fill(0), {"cores": 4}, "core 1's share"),
        (lambda y: np.multiply(y, 0.9, out=y), ROWS, "scaled, the first by 0.9:"),
        (lambda y: np.multiply(y, 1.0002, out=y), ROWS, "scaled, the first by 1.0002:"),
        (lambda y: np.add(y, 0.5, out=y), ROWS, "shifted, the first by 0.5:"),
        (lambda y: np.negative(y, out=y), {}, "wrong sign"),
        (lambda y: np.reciprocal(y, out=y), {}, "1 over the expected one"),
        (lambda y: np.copyto(y, np.nextafter(y, 9)), {}, "precision is lost in rounding"),
    ],
)
def test_a_clear_pattern_is_named(edit, options, words):
    assert words in diagnose(create_mismatch(edit, **options))


@pytest.mark.parametrize("shape", [(8,), (4, 2), (2, 4), (64,), (8, 80)])
@pytest.mark.parametrize(
    "edit",
    [
        lambda y: np.sin(y, out=y),
        lambda y: np.square(y, out=y),
        lambda y: np.add(y, y**11 * 1e-6, out=y),  # close, but no matter of rounding
        lambda y: np.copyto(y, 9, where=y > y.mean()),
    ],
)
def test_a_wrong_formula_gets_no_diagnosis_from_chance(edit, shape):
    said = [diagnose(create_mismatch(edit, shape, seed=seed)) for seed in range(10)]
    assert not any(said), said


@pytest.mark.parametrize(
    ("edit", "shape"),
    [
        (lambda y: np.multiply(y, 1 + 2**-22, out=y), (8, 2)),  # a factor, of two to four ulps
        (lambda y: np.sin(y[-1], out=y[-1]), (40, 8)),  # the last row, which is no tail
        (lambda y: np.sin(y[1], out=y[1]), (2, 128)),  # the second row, which is no second tile
    ],
)
def test_similar_pattern_gets_no_diagnosis(edit, shape):
    assert diagnose(create_mismatch(edit, shape)) is None


def test_table_digits_distinguish_values():
    table = create_mismatch(lambda y: np.multiply(y, 1.00001, out=y)).format_table()
    *_rest, expected, got = (line.split() for line in table.splitlines())
    assert (expected[0], got[0]) == ("expected:", "got:")
    assert len(got) == 6 and all(a != b for a, b in zip(expected, got))
