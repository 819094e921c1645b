"""A 3x3 convolution of an upsampled map, computed without that map."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor


def shifted_interpolation(length: int, like: Tensor, scale: int) -> Tensor:
    """Rows that interpolate linearly at one step before, at, and one step after each output.

    Shape (length * scale, length * 3). Steps outside the map read zero, as padding does.
    """
    steps = torch.arange(length * scale, device=like.device)[:, None]
    steps = steps + torch.arange(-1, 2, device=like.device)  # (out, 3)
    cells = torch.arange(length, device=like.device)
    inside = (steps >= 0) & (steps < length * scale)
    dtype = torch.promote_types(like.dtype, torch.float32)
    source = torch.minimum(((steps.to(dtype) + 0.5) / scale - 0.5).clamp_min(0), cells[-1])
    tent = (1 - (source[:, None] - cells[:, None]).abs()).clamp_min(0)  # (out, length, 3)
    return (tent * inside[:, None]).flatten(1).to(like.dtype)


def upsampled_conv3x3(x: Tensor, weight: Tensor, scale: int) -> Tensor:
    """``conv2d(interpolate(x, scale_factor=scale, mode="bilinear"), weight, padding=1)``.

    Both steps are linear, so the nine taps can mix channels at low resolution. Only the few
    output channels are then expanded, by one matrix product for each axis.
    """
    taps = F.linear(x.permute(0, 2, 3, 1), rearrange(weight, "d c ky kx -> (ky kx d) c"))
    return spread_taps(taps, *(shifted_interpolation(length, x, scale) for length in x.shape[2:]))


def spread_taps(taps: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """(B, h, w, 9 D) taps to a (B, D, H, W) map, with each axis's `shifted_interpolation`."""
    batch, height = taps.shape[:2]
    taps = rearrange(taps, "b h w (ky kx d) -> (b h ky) (w kx) d", ky=3, kx=3)
    rows = torch.bmm(across.expand(taps.shape[0], -1, -1), taps).view(batch, height * 3, -1)
    out = torch.bmm(down.expand(batch, -1, -1), rows)  # (B, H, W D)
    return out.view(batch, down.shape[0], across.shape[0], -1).permute(0, 3, 1, 2)
