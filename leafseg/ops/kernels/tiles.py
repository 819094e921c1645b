"""Each program works on a tile of pixels x channels of one sample, in either memory layout."""

import torch
import triton
import triton.language as tl
from torch import Tensor

PIXELS, CHANNELS = 64, 32


def dense(x: Tensor) -> Tensor:
    """The map itself where it is channels-last or contiguous, and else a copy."""
    return x if x.is_contiguous(memory_format=torch.channels_last) else x.contiguous()


def laid_out_as(x: Tensor, other: Tensor) -> Tensor:
    return x if x.stride() == other.stride() else torch.empty_like(other, dtype=x.dtype).copy_(x)


def layout(x: Tensor) -> tuple[int, int, int, int]:
    """Of a dense map: its channels, its pixels, and the strides of the two."""
    channels, pixels = x.shape[1], x.shape[2] * x.shape[3]
    return (channels, pixels, pixels, 1) if x.is_contiguous() else (channels, pixels, 1, channels)


def grid(x: Tensor, pixels: int = PIXELS, channels: int = CHANNELS) -> tuple[int, int, int]:
    area = x.shape[2] * x.shape[3]
    return (area + pixels - 1) // pixels, (x.shape[1] + channels - 1) // channels, x.shape[0]


def partial_sums(x: Tensor, count: int, pixels: int = PIXELS) -> Tensor:
    """(N, tiles, count, C) for the programs to fill. Unlike atomics, it adds up reproducibly."""
    return x.new_empty(x.shape[0], grid(x, pixels)[0], count, x.shape[1], dtype=torch.float32)


@triton.jit
def tile(C, P, stride_c, stride_p, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr):
    """This program's sample, pixels and channels, their offsets, and which lie in the map."""
    n = tl.program_id(2).to(tl.int64)
    p = tl.program_id(0) * BLOCK_P + tl.arange(0, BLOCK_P)
    c = tl.program_id(1) * BLOCK_C + tl.arange(0, BLOCK_C)
    offsets = n * C * P + (p[:, None] * stride_p + c[None, :] * stride_c)
    return n, p, c, offsets, (p[:, None] < P) & (c[None, :] < C)


@triton.jit
def load(pointers, mask):
    return tl.load(pointers, mask, other=0).to(tl.float32)


@triton.jit
def store_sum(sums, values, n, c, C, index, count):
    """Sum a tile over its pixels, into row ``index`` of its place in `partial_sums`."""
    row = (n * tl.num_programs(0) + tl.program_id(0)) * count + index
    tl.store(sums + row * C + c, tl.sum(values, 0), c < C)
