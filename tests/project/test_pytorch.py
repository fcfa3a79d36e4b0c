import importlib

import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    module = importlib.import_module("torch")
    module.manual_seed(0)
    return module


@pytest.mark.parametrize("dtype", ["float16", "float32", "bfloat16"])
def test_a_project_becomes_an_operator_that_passes_opcheck(torch, new, dtype):
    lab.register_torch(new("softmax_custom.json"))
    x = torch.randn(83, 7).to(getattr(torch, dtype)).T
    for axis in (-1, 0):
        y = torch.ops.npu_lab.softmax_custom(x, axis=axis)
        torch.testing.assert_close(y, x.double().softmax(axis).to(x.dtype))
        torch.library.opcheck(torch.ops.npu_lab.softmax_custom, (x,), {"axis": axis})


def test_outputs_of_other_shapes_and_dtypes_pass_opcheck(torch, new):
    x = torch.randn(2, 3, 100).half()
    add_rms = lab.register_torch(new("add_rms.json"))
    assert [y.shape for y in add_rms(x, x, torch.ones(100))] == [(2, 3, 100), (2, 3, 1), (2, 3)]
    torch.library.opcheck(add_rms, (x, x, torch.ones(100)))
    quantize = lab.register_torch(new("quantize.json", folder="other"))
    arguments = (torch.randn(9), torch.ones(9, dtype=torch.int16), 0.5)
    assert [y.dtype for y in quantize(*arguments, axes=[3])] == [torch.int8, torch.int64]
    torch.library.opcheck(quantize, arguments)


def test_a_host_function_becomes_an_operator_that_passes_opcheck(torch):
    layer_norm = lab.register_torch(ops.layer_norm)
    x, gamma, beta = torch.randn(2, 3, 70), torch.randn(70), torch.randn(70)
    expected = torch.nn.functional.layer_norm(x, [70], gamma, beta, eps=0.1)
    torch.testing.assert_close(layer_norm(x, gamma, beta, eps=0.1, cores=2), expected)
    torch.library.opcheck(layer_norm, (x, gamma, beta))


def test_registering_a_name_again_replaces_the_operator(torch):
    lab.register_torch(lambda x: ops.exp(x), "again")
    assert torch.ops.npu_lab.again(torch.zeros(1)).item() == 1
    lab.register_torch(lambda x, times=2.0: ops.exp(x) * times, "again")
    assert torch.ops.npu_lab.again(torch.zeros(1), times=3.0).item() == 3


def test_output_of_different_shape_requires_fake(torch):
    def row_sums(x):
        return np.sum(ops.exp(x), -1)

    with pytest.raises(ValueError, match="pass fake="):
        lab.register_torch(row_sums)(torch.zeros(2, 3))
    operator = lab.register_torch(row_sums, fake=lambda x: x.new_empty(x.shape[:-1]))
    assert operator(torch.zeros(2, 3)).tolist() == [3, 3]


def test_tracing_rejects_output_of_different_shape_without_fake(torch):
    def sum_rows(x):
        return np.sum(ops.exp(x), -1)

    def count_sums(x):
        return x + torch.ops.npu_lab.sum_rows(x).numel()  # The compiler drops the call.

    operator = lab.register_torch(sum_rows)
    with pytest.raises(ValueError, match="pass fake="):
        operator(torch.zeros(2, 3, device="meta"))
    with pytest.raises(RuntimeError, match="pass fake="):
        torch.compile(count_sums, backend="aot_eager")(torch.zeros(2, 3))
    lab.register_torch(sum_rows, fake=lambda x: x.new_empty(x.shape[:-1]))
    assert torch.compile(count_sums, backend="aot_eager")(torch.zeros(2, 3))[0, 0] == 2


def test_shape_check_keeps_sizes_dynamic(torch):
    operator = lab.register_torch(ops.exp)

    class Exp(torch.nn.Module):
        def forward(self, x):
            return operator(x)

    dynamic_shapes = [{0: torch.export.Dim("row_count")}]
    exported = torch.export.export(Exp(), (torch.zeros(2, 3),), dynamic_shapes=dynamic_shapes)
    assert exported.module()(torch.zeros(5, 3)).tolist() == [[1] * 3] * 5


def test_backward_raises_error(torch):
    y = lab.register_torch(ops.exp)(torch.ones(4, requires_grad=True))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        y.sum().backward()


def test_a_default_may_be_infinite(torch):
    def masked(x, fill=float("-inf"), *, also=float("nan")):
        return np.float32([fill, also]) + x

    operator = lab.register_torch(masked)
    assert str(operator(torch.zeros(2)).tolist()) == "[-inf, nan]"
    assert operator(torch.zeros(2), 1.0, also=2.0).tolist() == [1, 2]
    torch.library.opcheck(operator, (torch.zeros(2),), {"also": 0.0})


def test_a_cpp_project_becomes_an_operator_that_passes_opcheck(torch, new):
    softmax = lab.register_torch(new("softmax_custom.json", "--language", "cpp"))
    x = torch.randn(7, 83)
    torch.testing.assert_close(softmax(x, axis=0), x.softmax(0))
    torch.library.opcheck(softmax, (x,))


def test_in_place_update_is_rejected_unless_returned(torch):
    def accumulate(x, total):
        total += x
        return ops.exp(x)

    with pytest.raises(ValueError, match="modified `total`"):
        lab.register_torch(accumulate)(torch.ones(4), torch.zeros(4))
    returning = lab.register_torch(
        lambda x, total: (accumulate(x, total), total), "both", outputs=2
    )
    assert returning(torch.ones(4), torch.zeros(4))[1].tolist() == [1] * 4
