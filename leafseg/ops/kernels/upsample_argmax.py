"""Each output pixel interpolates its classes in turn and keeps only the best."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.library import triton_op, wrap_triton

from leafseg.ops.kernels import tiles
from leafseg.ops.kernels.tiles import load

_BLOCK = 512


@triton.jit
def _between(position, old, new):
    """The two source cells around a position, and the share of the second."""
    source = tl.maximum((position.to(tl.float32) + 0.5) * ((old * 1.0) / new) - 0.5, 0.0)
    first = tl.minimum(source.to(tl.int32), old - 1)
    return first, tl.minimum(first + 1, old - 1), source - first


@triton.jit
def _forward(logits, mask, h, w, H, W, C, P, stride_c, stride_p, BLOCK: tl.constexpr):
    n = tl.program_id(1).to(tl.int64)
    p = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = p // W < H
    top, bottom, down = _between(p // W, h, H)
    left, right, across = _between(p % W, w, W)
    best, ids = tl.full((BLOCK,), float("-inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for c in range(C):
        plane = logits + n * C * P + c * stride_c
        upper = load(plane + (top * w + left) * stride_p, inside)
        upper += across * (load(plane + (top * w + right) * stride_p, inside) - upper)
        lower = load(plane + (bottom * w + left) * stride_p, inside)
        lower += across * (load(plane + (bottom * w + right) * stride_p, inside) - lower)
        value = upper + down * (lower - upper)
        ids, best = tl.where(value > best, c, ids), tl.maximum(value, best)
    tl.store(mask + n * H * W + p, ids.to(tl.uint8), inside)


@triton_op("leafseg::upsample_argmax", mutates_args=())
def forward(logits: Tensor, height: int, width: int) -> Tensor:
    logits = tiles.dense(logits)
    mask = logits.new_empty(logits.shape[0], height, width, dtype=torch.uint8)
    wrap_triton(_forward)[(height * width + _BLOCK - 1) // _BLOCK, logits.shape[0]](
        logits, mask, *logits.shape[2:], height, width, *tiles.layout(logits), _BLOCK
    )
    return mask
