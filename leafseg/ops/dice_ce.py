"""All that Dice and cross-entropy need from the logits, in one pass."""

import torch
import torch.nn.functional as F
from torch import Tensor

from leafseg.ops.dispatch import runs_kernel

_MAX_KERNEL_CLASSES = 256


def dice_ce_sums(
    logits: Tensor, target: Tensor, ignore_index: int = 255, kernel: bool | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sums in fp32 over the counted pixels of (N, C, H, W) logits and (N, H, W) class ids.

    For each class: its probability where it is true, its probability anywhere, and its true
    pixels. Last, the cross-entropy of all classes together.
    """
    if target.is_floating_point():
        raise ValueError(f"Class ids must be integers, not {target.dtype}.")
    if target.shape != (logits.shape[0], *logits.shape[2:]):
        raise ValueError(f"Logits of {logits.shape} do not go with class ids of {target.shape}.")
    if runs_kernel("dice_ce_sums", kernel, logits) and logits.shape[1] <= _MAX_KERNEL_CLASSES:
        from leafseg.ops.kernels.dice_ce import forward

        hits, predicted, true, entropies = forward(logits, target, ignore_index)
        return hits, predicted, true, entropies.sum()
    log_p = logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(1)
    ids = target.long()
    entropy = F.nll_loss(log_p, ids, ignore_index=ignore_index, reduction="sum")
    valid = (ids != ignore_index)[:, None]
    truth = (ids[:, None] == torch.arange(log_p.shape[1], device=ids.device)[:, None, None]) & valid
    p, truth = log_p.exp() * valid, truth.to(log_p.dtype)
    return (p * truth).sum((0, 2, 3)), p.sum((0, 2, 3)), truth.sum((0, 2, 3)), entropy


def two_classes(logits: Tensor) -> Tensor:
    """A sigmoid's logit as a softmax over (0, logit). Others stay as they are."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits
