"""Fit a learned position-mixing matrix to a feature map of another length."""

import torch
from torch import Tensor


def resample_mixing(weight: Tensor, bias: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Resample an n x n matrix and its n biases to ``length`` positions.

    The result equals resizing the input to n, mixing it, and resizing it back, both times
    linearly with antialiasing. Each resize keeps constants, so the row sums stay right: a
    constant input keeps its response. At ``length == n`` nothing changes.

    There is no branch on the size, which an export would freeze.
    """
    native = weight.shape[0]
    dtype = torch.promote_types(weight.dtype, torch.float32)
    with torch.autocast(weight.device.type, enabled=False):
        # Cell centres on a common integer grid, so that equal lengths give the exact identity.
        new = (2 * torch.arange(length, device=weight.device) + 1) * native
        old = (2 * torch.arange(native, device=weight.device) + 1) * length
        reach = 2 * torch.maximum(new[0], old[0])  # one cell of the coarser grid
        tent = (reach - (new[:, None] - old).abs()).clamp_min(0).to(dtype)  # (length, n)
        to_new = tent / tent.sum(1, keepdim=True)
        to_old = (tent / tent.sum(0, keepdim=True)).T
        return (
            (to_new @ weight.to(dtype) @ to_old).to(weight.dtype),
            (to_new @ bias.to(dtype)[:, None]).to(bias.dtype),
        )
