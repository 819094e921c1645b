"""MA-Net's position-wise attention block."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn


class PAB(nn.Module):
    """Each position gathers from all others: ``out(x + softmax(Q K^T / sqrt(d)) V)``.

    ``smp_form=True`` computes what segmentation-models-pytorch does instead: one unscaled
    softmax over all pairs of positions, and a result that is read back in the wrong order.
    Use it only to run or reproduce models trained there.
    """

    def __init__(self, channels: int, key_channels: int = 64, *, smp_form: bool = False) -> None:
        super().__init__()
        self.smp_form = smp_form
        self.query = nn.Conv2d(channels, key_channels, 1)
        self.key = nn.Conv2d(channels, key_channels, 1)
        self.value = nn.Conv2d(channels, channels, 3, padding=1)
        self.out = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            rearrange(project(x), "b c h w -> b 1 (h w) c").contiguous()
            for project in (self.query, self.key, self.value)
        )
        if self.smp_form:
            scores = q @ k.mT
            gathered = scores.flatten(1).softmax(1).view_as(scores) @ v
        else:
            gathered = F.scaled_dot_product_attention(q, k, v).mT
        return self.out(x + gathered.reshape(x.shape))
