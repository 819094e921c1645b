"""GroupNorm, a depthwise convolution and a residual: the Mix Transformer's first step."""

import torch.nn.functional as F
from torch import Tensor

from leafseg.ops.dispatch import runs_kernel


def norm_depthwise(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float = 1e-5,
    kernel: bool | None = None,
) -> Tensor:
    """``x + conv(norm(x))``, with one group in the norm and (C, 1, k, k) weights for odd k."""
    if runs_kernel("norm_depthwise", kernel, x):
        from leafseg.ops.kernels.norm_depthwise import forward

        return forward(x, scale, shift, weight, bias, eps)[0]
    normed = F.group_norm(x, 1, scale, shift, eps)
    return x + F.conv2d(normed, weight, bias, padding=weight.shape[-1] // 2, groups=len(weight))
