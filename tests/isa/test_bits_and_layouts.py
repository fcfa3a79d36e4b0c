"""Bitwise instructions, the transposes and the dequantising casts."""

import numpy as np
import pytest
from bench import create_ramp, run_in_ub
from isa_bench import collect_body_finding_kinds, collect_body_findings, create_zeros

import npu_lab as lab
import npu_lab.asc as asc

TO_LAST, TO_FIRST = asc.TransposeType.TRANSPOSE_NCHW2NHWC, asc.TransposeType.TRANSPOSE_NHWC2NCHW


def test_bitwise_instructions_accept_16_bit_data():
    def body(a, b, both, either):
        asc.bitwise_and(both, a, b, 16)
        asc.bitwise_or(either, a, b, 16)
        asc.bitwise_not(a, a, 16)

    a, b = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 16), np.int16)
    inverse, _, both, either = run_in_ub(body, a, b, a, a)
    assert (inverse == ~a).all() and (both == a & b).all() and (either == a | b).all()
    assert collect_body_finding_kinds(
        lambda _, x: asc.bitwise_not(x, x, 8), create_ramp(8, np.int32)
    ) == ["dtype-mismatch"]


@pytest.mark.parametrize(
    ("shift", "dtype", "value", "bits", "expected"),
    [
        (asc.shift_left, np.int16, 0x4001, 1, 2),
        (asc.shift_left, np.uint16, 0x4001, 1, 0x8002),
        (asc.shift_left, np.int32, -3, 2, -12),
        (asc.shift_left, np.int32, 3, 2.0, 12),
        (asc.shift_left, np.uint32, 2**32 - 1, 32, 0),
        (asc.shift_right, np.int16, -5, 1, -3),
        (asc.shift_right, np.int32, -5, 32, -1),
        (asc.shift_right, np.uint32, 2**31, 31, 1),
    ],
)
def test_signed_shift_preserves_sign(shift, dtype, value, bits, expected):
    assert run_in_ub(lambda x: shift(x, x, bits, 1), np.full(16, value, dtype))[0][0] == expected


def test_shift_count_is_limited_to_element_width():
    assert collect_body_finding_kinds(
        lambda _, x: asc.shift_left(x, x, 17, 8), create_ramp(16, np.int16)
    ) == ["bad-parameter"]


def test_transpose_works_in_place():
    x = create_ramp(256, np.float16)
    assert (run_in_ub(lambda t: asc.transpose(t, t), x)[0] == x.reshape(16, 16).T.reshape(-1)).all()


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_nchw_to_nhwc_conversion_round_trips(dtype):
    def body(last, back, src, work):
        work = work[0:]
        asc.transpose(last, src, work, asc.TransposeParamsExt(2, 3, 4, 8, TO_LAST))
        asc.transpose(back, last, work, asc.TransposeParamsExt(2, 3, 4, 8, TO_FIRST))
        asc.duplicate(work.reinterpret_cast(asc.int16), 0, 3584)

    x = create_ramp(192, dtype)
    last, back, *_ = run_in_ub(body, 0 * x, 0 * x, x, create_zeros(7168, np.uint8))
    assert (last.reshape(2, 32, 3) == x.reshape(2, 3, 32).swapaxes(1, 2)).all() and (
        back == x
    ).all()


@pytest.mark.parametrize(
    ("width", "room", "expected"),
    [(8, 2560, []), (8, 2528, ["out-of-bounds"]), (7, 2560, ["bad-parameter"])],
)
def test_layout_conversion_validates_planes_and_scratch(width, room, expected):
    def body(fresh, dst, src):
        asc.transpose(
            dst, src, fresh(asc.uint8, room), asc.TransposeParamsExt(1, 3, 1, width, TO_LAST)
        )

    assert collect_body_finding_kinds(body, create_zeros(24), create_ramp(24)) == expected


def transpose_blocks(dst, src, *params):
    step = 32 // src.dtype.sizeof()
    lists = ([tensor[block * step :] for block in range(16)] for tensor in (dst, src))
    asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams(*params))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_trans_data_transposes_16_blocks_per_repeat(dtype):
    x = create_ramp(1024 // np.dtype(dtype).itemsize, dtype)
    out, _ = run_in_ub(lambda *both: transpose_blocks(*both, False, False, 2, 16, 16), 0 * x, x)
    assert (out == x.reshape(2, 16, -1).swapaxes(1, 2).reshape(-1)).all()


@pytest.mark.parametrize("in_tensors", [False, True])
def test_trans_data_accepts_block_addresses(in_tensors):
    def body(dst, src, *tables):
        sides = [[each.get_phy_addr(16 * block) for block in range(16)] for each in (dst, src)]
        for table, side in zip(tables, sides):
            for index, address in enumerate(side):
                table.set_value(index, address)
        asc.trans_data_to_5hd(*(tables if in_tensors else sides), asc.TransDataTo5HDParams())

    x = create_ramp(256, np.float16)
    out = run_in_ub(body, 0 * x, x, *create_zeros((2, 16), np.uint64))[0]
    assert (out.reshape(16, 16) == x.reshape(16, 16).T).all()


def test_reused_address_tensor_is_reported():
    def body(tile, dsts, srcs):
        for index in range(16):
            dsts.set_value(index, tile.get_phy_addr(16 * index))
            srcs.set_value(index, tile.get_phy_addr(16 * index))
        for _ in range(2):
            asc.trans_data_to_5hd(dsts, srcs, asc.TransDataTo5HDParams())

    with pytest.raises(lab.KernelError, match="which is in no tensor"):
        run_in_ub(body, create_ramp(256, np.float16), *create_zeros((2, 16), np.uint64))


def test_trans_data_uses_byte_halves_and_single_repeat_stride():
    x = np.random.default_rng(0).integers(1, 255, 544, np.uint8)
    out, _ = run_in_ub(
        lambda *both: transpose_blocks(*both, True, False, 1, 0, 1), create_zeros(512, np.uint8), x
    )
    assert (out.reshape(16, 32)[:, 16:] == x.reshape(17, 32)[1:, :16].T).all()
    assert not out.reshape(16, 32)[:, :16].any()


@pytest.mark.parametrize("transpose", [asc.transpose, transpose_blocks])
@pytest.mark.parametrize(("columns", "expected"), [(15, []), (16, ["uninitialized-read"])])
def test_transpose_moves_uninitialized_row_to_column(transpose, columns, expected):
    def body(fresh, out):
        src, dst = fresh(asc.float16, 256), fresh(asc.float16, 256)
        asc.duplicate(src, 1.0, 240)
        transpose(dst, src)
        asc.abs(out, dst, columns, 16, asc.UnaryRepeatParams(1, 1, 1, 1))

    assert collect_body_finding_kinds(body, create_zeros(256, np.float16)) == expected


@pytest.mark.parametrize(
    ("dtype", "expected"), [(np.int8, [8, 127, -128]), (np.uint8, [8, 153, 0])]
)
def test_cast_deq_fills_half_of_each_block(dtype, expected):
    def body(dst, src):
        asc.set_deq_scale(0.5, 3, dtype is np.int8)
        asc.cast_deq(dst, src, 17)

    out, _ = run_in_ub(
        body, create_zeros(64, dtype), np.int16([10, 300, -300, *[0] * 13, 2, *[0] * 15])
    )
    assert out[:3].tolist() == expected and out[32] == 4 and not out[16:32].any()


def test_cast_deq_requires_matching_scale_parameters():
    def body(_fresh, dst, src):
        asc.set_deq_scale(0.5)
        asc.cast_deq(dst, src, 16)

    [finding] = collect_body_findings(body, create_zeros(32, np.int8), create_ramp(16, np.int16))
    assert "has not set" in finding.title
    assert not collect_body_findings(body, create_zeros(16, np.float16), create_ramp(16, np.int32))
    assert (
        "9 bits"
        in collect_body_findings(lambda _, x: asc.set_deq_scale(1.0, 256, True), create_ramp(8))[
            0
        ].title
    )
