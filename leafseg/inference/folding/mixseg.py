"""MixSeg's blocks, folded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from leafseg.inference.folding.convs import ONNX_FORMS, conv_of, normed_weights, without_norm
from leafseg.layers import MixTransformer, PositionIndexer
from leafseg.models.base import Decoder
from leafseg.models.mixseg import MixDecoder
from leafseg.ops import norm_depthwise, resample_mixing
from leafseg.ops.upsampled_conv import shifted_interpolation, spread_taps

_REMEMBERED_SIZES = 64


class PerLength:
    """Remembers tensors that depend only on a map's length, so that they are made once.

    An export of a fixed size finds them here and stores them. A dynamic one computes them.
    """

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make
        self.known: dict[Any, Any] = {}

    def __call__(self, length: int, like: Tensor) -> Any:
        key = isinstance(length, int) and (length, like.dtype, like.device)
        if key in self.known:
            return self.known[key]
        value = self.make(length, like)
        if not torch.compiler.is_compiling() and len(self.known) < _REMEMBERED_SIZES:
            self.known[key] = value
        return value


def indexer(layer: PositionIndexer) -> nn.Module:
    """The residual goes into the kernel's centre."""
    centre = layer.dw.kernel_size[0] // 2
    layer.dw.weight[:, 0, centre, centre] += 1
    return layer.dw


def _mixing(weight: Tensor, bias: Tensor, length: int, like: Tensor) -> list[Tensor]:
    return [
        t.to(like) for t in resample_mixing(weight.to(like.device), bias.to(like.device), length)
    ]


class FoldedMix(nn.Module):
    """One 5x5 kernel, and MMLP with no concatenation: each branch has its part of the fuse."""

    fused_op = MixTransformer.fused_op

    def __init__(self, block: MixTransformer, form: str) -> None:
        super().__init__()
        self.form, self.kernel = form, block.kernel
        self.norm1, self.norm2, mmlp = block.norm1, block.norm2, block.mmlp
        self.local = conv_of(block.local_weight(), block.dw5.bias, block.dw5.groups)
        self.along_h, self.along_w = (
            PerLength(partial(_mixing, axis.weight.detach(), axis.bias.detach()))
            for axis in (mmlp.mix_h, mmlp.mix_w)
        )
        of_h, of_w, of_c = mmlp.fuse.weight.chunk(3, 1)
        self.of_h, self.of_w = conv_of(of_h[..., None, None]), conv_of(of_w[..., None, None])
        self.of_c = conv_of(
            (of_c @ mmlp.mix_c.weight)[..., None, None], of_c @ mmlp.mix_c.bias + mmlp.fuse.bias
        )

    def forward(self, x: Tensor) -> Tensor:
        mix_h, bias_h = self.along_h(x.shape[2], x)
        mix_w, bias_w = self.along_w(x.shape[3], x)
        if self.form in ONNX_FORMS:
            x = x + self.local(_one_group_norm(x, self.norm1, self.form))
            y = _one_group_norm(x, self.norm2, self.form)
            x = x + self.of_c(y)
            x = x + self.of_h(mix_h @ y + bias_h)
            return x + self.of_w(F.linear(y, mix_w, bias_w[:, 0]))
        norm, local = self.norm1, self.local
        assert local.bias is not None
        x = norm_depthwise(
            x, norm.weight, norm.bias, local.weight, local.bias, norm.eps, self.kernel
        )
        y = self.norm2(x).permute(0, 2, 3, 1).contiguous()  # (B, H, W, C): free in channels-last
        batch, height = y.shape[:2]
        along_h = torch.baddbmm(bias_h, mix_h.expand(batch, -1, -1), y.flatten(2))
        along_w = torch.baddbmm(bias_w, mix_w.expand(batch * height, -1, -1), y.flatten(0, 1))
        for part, fuse in ((y, self.of_c), (along_h, self.of_h), (along_w, self.of_w)):
            x += fuse(part.view_as(y).permute(0, 3, 1, 2))
        return x


def _one_group_norm(x: Tensor, norm: nn.GroupNorm, form: str) -> Tensor:
    """GroupNorm exports with reshapes, at which runtimes copy the map to another layout."""
    scale, shift = norm.weight[:, None, None], norm.bias[:, None, None]
    if form == "openvino":  # it recognises just this wording, and runs it as one node
        x = x - x.mean((1, 2, 3), keepdim=True)
        return x / ((x**2).mean((1, 2, 3), keepdim=True) + norm.eps).sqrt() * scale + shift

    def mean(values: Tensor) -> Tensor:  # in two steps, as one long sum loses digits
        return values.mean((2, 3), keepdim=True).mean(1, keepdim=True)

    x = x - mean(x)
    return x * (scale / (mean(x * x) + norm.eps).sqrt()) + shift


class FoldedDecoder(Decoder):
    def __init__(self, decoder: MixDecoder, form: str) -> None:
        super().__init__()
        self.form, self.stride, self.enlarge = form, decoder.stride, 4 // decoder.stride
        dw, split = decoder.dw1.weight, decoder.fine
        pw, bias = normed_weights(decoder.pw1.conv, decoder.pw1.bn)
        self.fine = nn.Sequential(conv_of(dw[:split], groups=split), conv_of(pw[:, :split], bias))
        deep = pw[:, split:] * dw[split:, 0]
        self.taps = conv_of(rearrange(deep, "d c ky kx -> (ky kx d) c 1 1"))
        self.spread = PerLength(partial(shifted_interpolation, scale=32 // self.stride))
        self.rest = nn.Sequential(nn.ReLU(inplace=True), decoder.dw2, without_norm(decoder.pw2))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        x, taps = features[0], self.taps(features[-1])
        if self.enlarge > 1:
            x = F.interpolate(x, scale_factor=self.enlarge, mode="bilinear")
        down, across = (self.spread(length, taps) for length in taps.shape[2:])
        if self.form in ONNX_FORMS:
            taps = rearrange(taps, "b (ky kx d) h w -> b d (h ky) (w kx)", ky=3, kx=3)
            return self.rest(self.fine(x) + F.linear(down @ taps, across))
        return self.rest(self.fine(x).add_(spread_taps(taps.permute(0, 2, 3, 1), down, across)))
