"""The gate in one pass over the map, and both its gradients in another."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.library import triton_op, wrap_triton

from leafseg.ops.kernels import tiles
from leafseg.ops.kernels.tiles import load, store_sum, tile


@triton.jit
def _gate(logits, n, c, C, GATES: tl.constexpr):
    gate = tl.sigmoid(load(logits + n * GATES * C + c, c < C))
    for i in tl.static_range(1, GATES):
        gate += tl.sigmoid(load(logits + (n * GATES + i) * C + c, c < C))
    return gate[None, :]


@triton.jit
def _forward(
    x, logits, out, C, P, stride_c, stride_p,
    GATES: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, _, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    tl.store(out + offsets, load(x + offsets, inside) * _gate(logits, n, c, C, GATES), inside)


@triton.jit
def _backward(
    x, logits, grad, grad_x, sums, C, P, stride_c, stride_p,
    GATES: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, _, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    g = load(grad + offsets, inside)
    tl.store(grad_x + offsets, g * _gate(logits, n, c, C, GATES), inside)
    store_sum(sums, g * load(x + offsets, inside), n, c, C, 0, 1)


def _sizes(x: Tensor, logits: Tensor) -> tuple[int, ...]:
    return *tiles.layout(x), logits.shape[1], tiles.PIXELS, tiles.CHANNELS


@triton_op("leafseg::channel_gate", mutates_args=())
def forward(x: Tensor, logits: Tensor) -> Tensor:
    x = tiles.dense(x)
    logits = logits.expand(x.shape[0], -1, x.shape[1]).contiguous()
    out = torch.empty_like(x, dtype=torch.result_type(x, logits))
    wrap_triton(_forward)[tiles.grid(x)](x, logits, out, *_sizes(x, logits))
    return out


@triton_op("leafseg::channel_gate_backward", mutates_args=())
def backward(x: Tensor, logits: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    x = tiles.dense(x)
    logits = logits.expand(x.shape[0], -1, x.shape[1]).contiguous()
    grad_x, sums = torch.empty_like(x), tiles.partial_sums(x, 1)
    wrap_triton(_backward)[tiles.grid(x)](
        x, logits, tiles.laid_out_as(grad, x), grad_x, sums, *_sizes(x, logits)
    )
    gates = logits.float().sigmoid()
    return grad_x, (sums.sum(1) * gates * (1 - gates)).to(logits.dtype)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs)


forward.register_autograd(lambda ctx, grad: backward(*ctx.saved_tensors, grad), setup_context=_save)
