"""Attention that rescales a feature map. The weights are interchangeable with timm's."""

from timm.layers import EcaModule, SEModule
from timm.layers.cbam import CbamModule
from torch import Tensor


class ECA(EcaModule):
    """Efficient channel attention: ``x * sigmoid(conv1d(mean(x)))`` along the channels.

    The kernel size is ``(log2(channels) + b) / gamma``, made odd and at least 3.
    """

    def __init__(self, channels: int, gamma: float = 2, b: float = 1) -> None:
        super().__init__(channels, gamma=gamma, beta=b)


class SE(SEModule):
    """Squeeze and excitation: ``x * sigmoid(fc2(relu(fc1(mean(x)))))``.

    The bottleneck has ``channels / reduction`` units, rounded to a multiple of 8, unless
    ``hidden`` gives their number.
    """

    def __init__(self, channels: int, reduction: int = 16, *, hidden: int | None = None) -> None:
        super().__init__(channels, rd_ratio=1 / reduction, rd_channels=hidden)

    def channel_weights(self, x: Tensor) -> Tensor:
        """The gate alone, shaped (N, C, 1, 1)."""
        return self.gate(self.fc2(self.act(self.fc1(x.mean((2, 3), keepdim=True)))))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.channel_weights(x)


class CBAM(CbamModule):
    """A channel gate and then a spatial gate, each from the mean and the maximum."""

    def __init__(self, channels: int, reduction: int = 16, kernel_size: int = 7) -> None:
        super().__init__(channels, rd_ratio=1 / reduction, spatial_kernel_size=kernel_size)
