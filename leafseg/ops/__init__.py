"""Tensor operations that the layers are built on."""

from leafseg.ops.resample import resample_mixing
from leafseg.ops.upsampled_conv import upsampled_conv3x3

__all__ = ["resample_mixing", "upsampled_conv3x3"]
