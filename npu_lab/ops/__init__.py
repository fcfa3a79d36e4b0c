"""Exp, Softmax and LayerNorm for any shape, in float16, float32 and bfloat16.

`kernels/` is what runs on the chip, in pyasc. `host/` checks the arguments, works out the tiling
and launches. Each operator's `.reference` is the same function in float64 NumPy.
"""

from npu_lab.ops.host.exp import exp
from npu_lab.ops.host.int8 import exp_int8, layer_norm_int8
from npu_lab.ops.host.layer_norm import layer_norm
from npu_lab.ops.host.sharded import layer_norm_sharded
from npu_lab.ops.host.softmax import softmax
from npu_lab.ops.host.top_k import softmax_topk

__all__ = [
    "exp",
    "exp_int8",
    "layer_norm",
    "layer_norm_int8",
    "layer_norm_sharded",
    "softmax",
    "softmax_topk",
]
