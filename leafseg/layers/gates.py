"""Attention that rescales a feature map. The weights are interchangeable with timm's."""

from timm.layers import EcaModule, SEModule
from timm.layers.cbam import CbamModule
from torch import Tensor

from leafseg.ops import channel_gate


class ECA(EcaModule):
    """Efficient channel attention: ``x * sigmoid(conv1d(mean(x)))`` along the channels.

    The kernel size is ``(log2(channels) + b) / gamma``, made odd and at least 3.
    """

    fused_op = "channel_gate"
    kernel: bool | None = None

    def __init__(self, channels: int, gamma: float = 2, b: float = 1) -> None:
        super().__init__(channels, gamma=gamma, beta=b)

    def forward(self, x: Tensor) -> Tensor:
        return channel_gate(x, self.conv(x.mean((2, 3))[:, None]), self.kernel)


class SE(SEModule):
    """Squeeze and excitation: ``x * sigmoid(fc2(relu(fc1(mean(x)))))``.

    The bottleneck has ``channels / reduction`` units, rounded to a multiple of 8, unless
    ``hidden`` gives their number.
    """

    fused_op = "channel_gate"
    kernel: bool | None = None

    def __init__(self, channels: int, reduction: int = 16, *, hidden: int | None = None) -> None:
        super().__init__(channels, rd_ratio=1 / reduction, rd_channels=hidden)

    def logits(self, x: Tensor) -> Tensor:
        """The gate before its sigmoid, shaped (N, 1, C)."""
        return self.fc2(self.act(self.fc1(x.mean((2, 3), keepdim=True)))).flatten(1)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        return channel_gate(x, self.logits(x), self.kernel)


class CBAM(CbamModule):
    """A channel gate and then a spatial gate, each from the mean and the maximum."""

    def __init__(self, channels: int, reduction: int = 16, kernel_size: int = 7) -> None:
        super().__init__(channels, rd_ratio=1 / reduction, spatial_kernel_size=kernel_size)
