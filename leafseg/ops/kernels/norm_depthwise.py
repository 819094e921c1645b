"""The convolution normalises as it reads, so the normalised map is never stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.library import triton_op, wrap_triton

from leafseg.ops.kernels import tiles
from leafseg.ops.kernels.tiles import load, store_sum, tile


@triton.jit
def _neighbours(p, inside, dy, dx, H, W):
    """Which of a tile's pixels have a neighbour in that direction."""
    row, column = p // W + dy, p % W + dx
    return inside & ((row >= 0) & (row < H) & (column >= 0) & (column < W))[:, None]


@triton.jit
def _forward(
    x, stats, scale, shift, weight, bias, out, H, W, C, P, stride_c, stride_p,
    K: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, p, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    mean = tl.load(stats + 2 * n)
    gain = (load(scale + c, c < C) * tl.load(stats + 2 * n + 1))[None, :]
    offset = load(shift + c, c < C)[None, :]
    total = load(x + offsets, inside) + load(bias + c, c < C)[None, :]
    for tap in range(K * K):
        dy, dx = tap // K - K // 2, tap % K - K // 2
        there = _neighbours(p, inside, dy, dx, H, W)
        normed = (load(x + offsets + (dy * W + dx) * stride_p, there) - mean) * gain + offset
        total += tl.where(there, normed, 0.0) * load(weight + c * K * K + tap, c < C)[None, :]
    tl.store(out + offsets, total, inside)


@triton.jit
def _through_convolution(
    x, stats, scale, shift, weight, grad, grad_normed, sums, H, W, C, P, stride_c, stride_p,
    K: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    """The normalised map's gradient, and sums for those of the weights, bias, scale and shift."""
    n, p, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    unit = (load(x + offsets, inside) - tl.load(stats + 2 * n)) * tl.load(stats + 2 * n + 1)
    normed = unit * load(scale + c, c < C)[None, :] + load(shift + c, c < C)[None, :]
    total = tl.zeros((BLOCK_P, BLOCK_C), tl.float32)
    for tap in range(K * K):
        dy, dx = K // 2 - tap // K, K // 2 - tap % K
        g = load(grad + offsets + (dy * W + dx) * stride_p, _neighbours(p, inside, dy, dx, H, W))
        total += g * load(weight + c * K * K + tap, c < C)[None, :]
        store_sum(sums, g * normed, n, c, C, tap, K * K + 3)
    tl.store(grad_normed + offsets, total, inside)
    store_sum(sums, load(grad + offsets, inside), n, c, C, K * K, K * K + 3)
    store_sum(sums, total * unit, n, c, C, K * K + 1, K * K + 3)
    store_sum(sums, total, n, c, C, K * K + 2, K * K + 3)


@triton.jit
def _through_norm(
    x, stats, scale, means, grad, grad_normed, grad_x, C, P, stride_c, stride_p,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, _, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    rstd = tl.load(stats + 2 * n + 1)
    unit = (load(x + offsets, inside) - tl.load(stats + 2 * n)) * rstd
    g = load(grad_normed + offsets, inside) * load(scale + c, c < C)[None, :]
    g = rstd * (g - unit * tl.load(means + 2 * n) - tl.load(means + 2 * n + 1))
    tl.store(grad_x + offsets, load(grad + offsets, inside) + g, inside)


def _sizes(x: Tensor, weight: Tensor) -> tuple[int, ...]:
    return *x.shape[2:], *tiles.layout(x), weight.shape[-1], tiles.PIXELS, tiles.CHANNELS


@triton_op("leafseg::norm_depthwise", mutates_args=())
def forward(
    x: Tensor, scale: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """The result, and each sample's mean and reciprocal standard deviation."""
    if not x.shape[1] == len(scale) == len(shift) == len(weight) == len(bias):
        raise ValueError(f"The map has {x.shape[1]} channels, and the weights {len(weight)}.")
    x = tiles.dense(x)
    variance, mean = torch.var_mean(x.float(), (1, 2, 3), correction=0)
    stats, out = torch.stack([mean, (variance + eps).rsqrt()], 1), torch.empty_like(x)
    parameters = (t.contiguous() for t in (scale, shift, weight, bias))
    wrap_triton(_forward)[tiles.grid(x)](x, stats, *parameters, out, *_sizes(x, weight))
    return out, stats


@triton_op("leafseg::norm_depthwise_backward", mutates_args=())
def backward(
    x: Tensor, scale: Tensor, shift: Tensor, weight: Tensor, stats: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of ``x``, and in rows those of the taps, the bias, the scale and the shift."""
    x, scale, shift, weight = tiles.dense(x), *(t.contiguous() for t in (scale, shift, weight))
    grad, grad_normed = tiles.laid_out_as(grad, x), torch.empty_like(x, dtype=torch.float32)
    sums, grad_x = tiles.partial_sums(x, weight.shape[-1] ** 2 + 3), torch.empty_like(x)
    wrap_triton(_through_convolution)[tiles.grid(x)](
        x, stats, scale, shift, weight, grad, grad_normed, sums, *_sizes(x, weight)
    )
    sums = sums.sum(1)
    means = (sums[:, -2:] * scale).sum(2) / (x.numel() // x.shape[0])
    wrap_triton(_through_norm)[tiles.grid(x)](
        x, stats, scale, means, grad, grad_normed, grad_x,
        *tiles.layout(x), tiles.PIXELS, tiles.CHANNELS,
    )  # fmt: skip
    return grad_x, sums.sum(0)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:4], output[1])
    ctx.mark_non_differentiable(output[1])


def _gradients(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    x, scale, shift, weight, stats = ctx.saved_tensors
    grad_x, rows = backward(x, scale, shift, weight, stats, grad)
    return grad_x, rows[-2], rows[-1], rows[:-3].T.reshape(weight.shape), rows[-3], None


forward.register_autograd(_gradients, setup_context=_save)
