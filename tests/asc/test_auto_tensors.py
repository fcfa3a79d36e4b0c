"""LocalTensorAuto, the flags that pyasc inserts for it, and tensor metadata."""

import numpy as np
import pytest
from bench import (
    allocate_scratch,
    collect_finding_kinds,
    collect_findings,
    create_global_tensor,
    create_queue,
    create_ramp,
    launch_kernel,
    sample_normal,
    set_and_wait_flag,
)

import npu_lab as lab
import npu_lab.asc as asc

F, TILE = asc.float32, 64


@asc.jit
def loaded(gm, start):
    tile = asc.LocalTensorAuto(gm.dtype, (2, TILE // 2))
    asc.data_copy(tile, gm[start:], TILE)
    return tile


@asc.jit
def add_kernel(x, y, z, share):
    first = asc.get_block_idx() * share
    x_gm, y_gm, z_gm = create_global_tensor(x), create_global_tensor(y), create_global_tensor(z)
    for start in range(first, first + share, TILE):
        a, b = loaded(x_gm, start), loaded(y_gm, start)
        total = asc.LocalTensorAuto(F, TILE)
        asc.add(total, a, b, TILE)
        asc.adds(total, total, a.get_value(0), TILE)
        asc.data_copy(z_gm[start:], total, TILE)


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize("auto_sync", [True, False])
def test_auto_tensors_sync_and_reuse_buffers_in_loop(cores, auto_sync):
    x, y, z = sample_normal(1024), sample_normal(1024, seed=1), np.zeros(1024, np.float32)
    run = lab.profile(lambda: add_kernel[cores](x, y, z, 1024 // cores, auto_sync=auto_sync))
    assert run.findings == []
    np.testing.assert_array_equal(z, x + y + np.repeat(x[::TILE], TILE))
    assert [buffer.size_bytes for buffer in run.launches[0].cores[0].buffers] == [4 * TILE] * 3


@pytest.mark.parametrize("has_auto_tensor", [True, False])
def test_barrier_before_first_automatic_tensor_is_deleted(has_auto_tensor):
    @asc.jit
    def kernel(x, is_automatic: asc.ConstExpr[bool]):
        gm, tile = create_global_tensor(x), allocate_scratch(asc.TPipe(), F, TILE)
        asc.data_copy(tile, gm, TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm, tile, TILE)
        if is_automatic:
            asc.LocalTensorAuto(F, TILE)

    assert (
        "race"
        in collect_finding_kinds(lab.profile, kernel[1], sample_normal(TILE), has_auto_tensor)
    ) == has_auto_tensor


def test_auto_tensors_race_without_insert_sync():
    x = sample_normal(256)
    host = lambda: add_kernel[1](x, x.copy(), x.copy(), 256, insert_sync=False)  # noqa: E731
    assert "race" in collect_finding_kinds(lab.profile, host)


def test_unrolled_loop_allocates_buffer_per_iteration():
    def body(x, y):
        tiles = []
        for k in asc.static_range(2):
            tiles.append(asc.LocalTensorAuto(F, 8))
            asc.data_copy(tiles[k], x[8 * k :], 8)
        total = asc.LocalTensorAuto(F, 8)
        asc.add(total, tiles[0], tiles[1], 8)
        asc.data_copy(y, total, 8)

    x, y = create_ramp(16), np.zeros(8, np.float32)
    assert launch_kernel(body, x, y).findings == []
    np.testing.assert_array_equal(y, x[:8] + x[8:])


def test_loaded_and_stored_tensor_has_no_load_flag():
    def body(x, y):
        for start in asc.range(0, 16, 8):
            tile = asc.LocalTensorAuto(F, 8)
            asc.data_copy(tile, x[start:], 8)
            asc.exp(tile, tile, 8)
            asc.data_copy(y[start:], tile, 8)

    found = collect_findings(launch_kernel, body, create_ramp(16), create_ramp(16))
    assert {(each.kind, each.severity) for each in found} == {
        ("race", "error"),
        ("race", "warning"),
    }
    assert "`tile` is both loaded and stored" in found[-1].title


def test_reloading_tensor_created_outside_loop_races():
    def body(x, y):
        tile = asc.LocalTensorAuto(F, 8)
        for start in asc.range(0, 16, 8):
            result = asc.LocalTensorAuto(F, 8)
            asc.data_copy(tile, x[start:], 8)
            asc.exp(result, tile, 8)
            asc.data_copy(y[start:], result, 8)

    assert set(collect_finding_kinds(launch_kernel, body, create_ramp(16), create_ramp(16))) == {
        "race"
    }


def test_insert_sync_deletes_explicit_flags():
    def body(x):
        tile = allocate_scratch(asc.TPipe(), F, 8)
        asc.data_copy(tile, x, 8)
        set_and_wait_flag(asc.HardEvent.MTE2_MTE3)
        asc.data_copy(x, tile, 8)

    assert collect_finding_kinds(launch_kernel, body, create_ramp(8)) == []
    assert "race" in collect_finding_kinds(launch_kernel, body, create_ramp(8), insert_sync=True)


def test_insert_sync_synchronizes_queue_tensors():
    def body(x, y):
        pipe = asc.TPipe()
        loads, stores = (
            create_queue(pipe, asc.TPosition.VECIN),
            create_queue(pipe, asc.TPosition.VECOUT),
        )
        tile, result = loads.alloc_tensor(F), stores.alloc_tensor(F)
        asc.data_copy(tile, x, 8)
        asc.exp(result, tile, 8)
        asc.data_copy(y, result, 8)
        loads.free_tensor(tile)
        stores.free_tensor(result)

    assert "race" in collect_finding_kinds(launch_kernel, body, create_ramp(8), create_ramp(8))
    assert (
        collect_finding_kinds(launch_kernel, body, create_ramp(8), create_ramp(8), insert_sync=True)
        == []
    )


def test_later_tpipe_shares_ub_with_auto_tensors():
    def body(y):
        result = asc.LocalTensorAuto(F, 8)
        ones = allocate_scratch(asc.TPipe(), F, 8)
        asc.duplicate(result, 2.0, 8)
        asc.duplicate(ones, 1.0, 8)
        asc.data_copy(y, result, 8)

    y = create_ramp(8)
    assert launch_kernel(body, y).findings == []
    assert (y == 2).all()


def test_automatic_tensors_must_fit_in_ub():
    assert collect_finding_kinds(
        launch_kernel, lambda x: asc.LocalTensorAuto(F, (256, 256)), create_ramp(8)
    ) == ["ub-overflow"]


def test_tensor_metadata_round_trips():
    seen = []

    def body(x):
        loads = create_queue(asc.TPipe(), asc.TPosition.VECIN)
        tile = loads.alloc_tensor(F)
        tile.set_user_tag(13)
        loads.enque(tile)
        tile = loads.deque(F)
        tile.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (4, 16))))
        info, view = tile.get_shape_info(), tile.reinterpret_cast(asc.float16)
        view.set_addr_with_offset(tile, 16)
        tile.set_buffer_len(64)
        seen.extend([tile.get_user_tag(), tile.get_position(), tile.get_size()])
        seen.extend([info.shape(1), asc.get_shape_size(info), view.get_phy_addr()])
        loads.free_tensor(tile)
        x.set_value(0, 1.0)

    assert launch_kernel(body, create_ramp(1)).findings == []
    assert [each.value for each in seen] == [13, asc.TPosition.VECIN, 16, 16, 64, 64]


def test_array_accepts_runtime_index():
    def body(y):
        squares = asc.array(F, 8)
        for i in asc.range(8):
            squares[i] = i * i
        for i in asc.range(8):
            y.set_value(i, squares[7 - i])

    y = create_ramp(8)
    assert launch_kernel(body, y).findings == []
    np.testing.assert_array_equal(y, np.arange(7, -1, -1) ** 2)


@pytest.mark.parametrize(("index", "kind"), [(0, "uninitialized-read"), (4, "bad-parameter")])
def test_invalid_array_read_reports_finding(index, kind):
    assert collect_finding_kinds(
        launch_kernel, lambda x: asc.array(F, 4)[index], create_ramp(8)
    ) == [kind]


def test_softmax_uses_tensor_shape_when_tiling_is_empty():
    def body(x, y):
        tile, result = asc.LocalTensorAuto(F, (4, 16)), asc.LocalTensorAuto(F, (4, 16))
        sums, maxima = asc.LocalTensorAuto(F, (4, 8)), asc.LocalTensorAuto(F, (4, 8))
        asc.data_copy(tile, x, 64)
        tile.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (2, 2, 16))))
        asc.adv.softmax(result, sums, maxima, tile, asc.adv.SoftmaxTiling())
        asc.data_copy(y, result, 64)

    x, y = sample_normal((4, 16)), np.zeros((4, 16), np.float32)
    assert launch_kernel(body, x, y).findings == []
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
