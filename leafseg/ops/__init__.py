"""Tensor operations that the layers, losses and `Predictor` are built on.

The fused ones have a PyTorch definition here and a Triton kernel in `leafseg.ops.kernels`.
Their ``kernel`` argument chooses: see `leafseg.ops.dispatch`.
"""

from leafseg.ops.channel_gate import channel_gate
from leafseg.ops.dice_ce import dice_ce_sums, two_classes
from leafseg.ops.norm_depthwise import norm_depthwise
from leafseg.ops.resample import resample_mixing
from leafseg.ops.upsample_argmax import upsample_argmax
from leafseg.ops.upsampled_conv import upsampled_conv3x3

__all__ = [
    "channel_gate",
    "dice_ce_sums",
    "norm_depthwise",
    "resample_mixing",
    "two_classes",
    "upsample_argmax",
    "upsampled_conv3x3",
]
