"""MA-Net's multi-scale fusion attention block."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from leafseg.layers.conv import ConvBN
from leafseg.layers.gates import SE
from leafseg.ops import channel_gate


class MFAB(nn.Module):
    """Merge a deep map into a finer skip connection: ``MFAB(256, 64, 128)(deep, skip)``.

    The deep map is brought to the skip's channels and size, and scaled by the sum of two SE
    gates, its own and the skip's. The skip joins it unscaled.
    """

    fused_op = "channel_gate"
    kernel: bool | None = None

    def __init__(
        self, in_channels: int, skip_channels: int, out_channels: int, reduction: int = 16
    ) -> None:
        super().__init__()
        # The paper lists the 1x1 first. This is smp's order, so that its weights convert.
        self.project = nn.Sequential(
            ConvBN(in_channels, in_channels, 3), ConvBN(in_channels, skip_channels, 1)
        )
        hidden = max(1, skip_channels // reduction)
        self.deep_gate = SE(skip_channels, hidden=hidden)
        self.skip_gate = SE(skip_channels, hidden=hidden)
        self.conv1 = ConvBN(2 * skip_channels, out_channels, 3)
        self.conv2 = ConvBN(out_channels, out_channels, 3)

    def gated(self, x: Tensor, skip: Tensor) -> Tensor:
        logits = torch.cat([self.deep_gate.logits(x), self.skip_gate.logits(skip)], dim=1)
        return channel_gate(x, logits, self.kernel)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = F.interpolate(self.project(x), size=skip.shape[-2:], mode="nearest")
        return self.conv2(self.conv1(torch.cat([self.gated(x, skip), skip], dim=1)))
