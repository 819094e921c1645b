"""MixSeg's blocks. Equation numbers are the paper's; docs/models.md lists what it leaves open."""

from typing import cast

import torch
import torch.nn.functional as F
from timm.layers import DropPath, to_2tuple
from torch import Tensor, nn

from leafseg.layers.conv import ConvBN, depthwise
from leafseg.ops import norm_depthwise, resample_mixing


class AxisMix(nn.Module):
    """A linear layer over the middle axis of an (N, length, M) tensor, for any length."""

    def __init__(self, length: int) -> None:
        super().__init__()
        # Starting as the mean along the axis gives context at once, with no positional noise.
        self.weight = nn.Parameter(torch.full((length, length), 1 / length))
        self.bias = nn.Parameter(torch.zeros(length))

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = resample_mixing(self.weight, self.bias, x.shape[1])
        return torch.baddbmm(bias, weight.expand(x.shape[0], -1, -1), x)


class MMLP(nn.Module):
    """Multi-dimensional MLP (equations 2 to 4): mix along H, W and C, then fuse the three.

    ``size`` is the map that the H x H and W x W matrices are stored for. The paper's layer
    takes only that size. This one resamples the matrices to any other.
    """

    def __init__(self, channels: int, size: int | tuple[int, int] = 32) -> None:
        super().__init__()
        height, width = to_2tuple(size)
        self.mix_h = AxisMix(height)
        self.mix_w = AxisMix(width)
        self.mix_c = nn.Linear(channels, channels)
        self.fuse = nn.Linear(3 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1).contiguous()  # (B, H, W, C): free in channels-last
        along_h = self.mix_h(x.flatten(2)).view_as(x)
        along_w = self.mix_w(x.flatten(0, 1)).view_as(x)
        return self.fuse(torch.cat([along_h, along_w, self.mix_c(x)], dim=-1)).permute(0, 3, 1, 2)


class MixTransformer(nn.Module):
    """Two residual steps: local bias from depthwise convolutions (equation 1), then MMLP."""

    fused_op = "norm_depthwise"
    kernel: bool | None = None

    def __init__(
        self, channels: int, size: int | tuple[int, int] = 32, drop_path: float = 0.0
    ) -> None:
        super().__init__()
        self.norm1 = nn.GroupNorm(1, channels)
        self.dw3 = depthwise(channels, 3, bias=False)
        self.dw5 = depthwise(channels, 5)
        self.norm2 = nn.GroupNorm(1, channels)
        self.mmlp = MMLP(channels, size)
        self.drop_path = DropPath(drop_path)

    def local_weight(self) -> Tensor:
        """dw3(y) + dw5(y) is one convolution with the sum of the two kernels."""
        return self.dw5.weight + F.pad(self.dw3.weight, (1, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        norm, bias = self.norm1, cast(Tensor, self.dw5.bias)
        y = norm_depthwise(
            x, norm.weight, norm.bias, self.local_weight(), bias, norm.eps, self.kernel
        )
        x = x + self.drop_path(y - x) if self.training and self.drop_path.drop_prob else y
        return x + self.drop_path(self.mmlp(self.norm2(x)))


class PositionIndexer(nn.Module):
    """``x + dw(x)``. The zero padding tells the convolution where the borders are."""

    def __init__(self, channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.dw = depthwise(channels, kernel_size, bias=False)  # k * k * C weights: equation 9

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dw(x)


class LOM(nn.Module):
    """Local optimisation module (equation 11): widen, filter each channel, narrow, and add."""

    def __init__(self, channels: int, ratio: int = 4, drop_path: float = 0.0) -> None:
        super().__init__()
        hidden = channels * ratio
        self.widen = ConvBN(channels, hidden, 1)
        self.dw = ConvBN(hidden, hidden, 3, groups=hidden)
        self.narrow = ConvBN(hidden, channels, 1, relu=False)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.drop_path(self.narrow(self.dw(self.widen(x))))
