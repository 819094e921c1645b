"""The softmax lives in registers: one pass gives the sums, and one the gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.library import triton_op, wrap_triton

from leafseg.ops.kernels import tiles
from leafseg.ops.kernels.tiles import load, store_sum, tile

_TILE = 2048


@triton.jit
def _softmax(logits, target, n, p, c, offsets, inside, C, P, ignore_index):
    """Log-probabilities, and probabilities and one-hot truth that are 0 at ignored pixels."""
    z = tl.where(c[None, :] < C, load(logits + offsets, inside), float("-inf"))
    z -= tl.max(z, 1)[:, None]
    log_p = z - tl.log(tl.sum(tl.exp(z), 1))[:, None]
    ids = tl.load(target + n * P + p, p < P, other=0).to(tl.int32)[:, None]
    valid = inside & (ids != ignore_index)
    # The definition raises an error at an id that is no class. Here it makes the loss NaN.
    log_p = tl.where(valid & ((ids < 0) | (ids >= C)), float("nan"), log_p)
    return log_p, tl.where(valid, tl.exp(log_p), 0.0), valid & (ids == c[None, :])


@triton.jit
def _forward(
    logits, target, sums, ignore_index, C, P, stride_c, stride_p,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, p, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    log_p, share, truth = _softmax(logits, target, n, p, c, offsets, inside, C, P, ignore_index)
    store_sum(sums, tl.where(truth, share, 0.0), n, c, C, 0, 4)
    store_sum(sums, share, n, c, C, 1, 4)
    store_sum(sums, truth.to(tl.float32), n, c, C, 2, 4)
    store_sum(sums, tl.where(truth, -log_p, 0.0 * share), n, c, C, 3, 4)


@triton.jit
def _backward(
    logits, target, grad, grad_logits, ignore_index, C, P, stride_c, stride_p,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, p, c, offsets, inside = tile(C, P, stride_c, stride_p, BLOCK_P, BLOCK_C)
    _, share, truth = _softmax(logits, target, n, p, c, offsets, inside, C, P, ignore_index)
    of_hits, of_entropy = load(grad + c, c < C)[None, :], load(grad + 3 * C + c, c < C)[None, :]
    g = share * load(grad + C + c, c < C)[None, :]  # the gradient of the log-probabilities
    g += tl.where(truth, share * of_hits - of_entropy, 0.0)
    tl.store(grad_logits + offsets, g - share * tl.sum(g, 1)[:, None], inside)


def _blocks(logits: Tensor) -> tuple[int, int]:
    """A tile holds all classes of its pixels."""
    classes = 1 << (int(logits.shape[1]) - 1).bit_length()
    return _TILE // classes, classes


@triton_op("leafseg::dice_ce_sums", mutates_args=())
def forward(logits: Tensor, target: Tensor, ignore_index: int) -> Tensor:
    """(4, C): hits, predicted, true and cross-entropy, each by class."""
    logits, blocks = tiles.dense(logits), _blocks(logits)
    sums = tiles.partial_sums(logits, 4, blocks[0])
    wrap_triton(_forward)[tiles.grid(logits, *blocks)](
        logits, target.contiguous(), sums, ignore_index, *tiles.layout(logits), *blocks
    )
    return sums.sum((0, 1))


@triton_op("leafseg::dice_ce_sums_backward", mutates_args=())
def backward(logits: Tensor, target: Tensor, ignore_index: int, grad: Tensor) -> Tensor:
    logits, blocks = tiles.dense(logits), _blocks(logits)
    grad_logits = torch.empty_like(logits)
    wrap_triton(_backward)[tiles.grid(logits, *blocks)](
        logits, target.contiguous(), grad.contiguous(), grad_logits, ignore_index,
        *tiles.layout(logits), *blocks,
    )  # fmt: skip
    return grad_logits


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.ignore_index = inputs[2]


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return backward(*ctx.saved_tensors, ctx.ignore_index, grad), None, None


forward.register_autograd(_gradients, setup_context=_save)
