"""Losses of (N, C, H, W) logits and (N, H, W) class ids.

All work in fp32 under autocast too, stay finite when every pixel is ignored, and send no
gradient through ignored pixels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from leafseg.classes import IGNORE
from leafseg.ops import dice_ce_sums, two_classes


class _FromSums(nn.Module):
    """A loss that needs only `dice_ce_sums`."""

    kernel: bool | None = None

    def __init__(self, ignore_index: int = IGNORE) -> None:
        super().__init__()
        self.ignore_index = ignore_index

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.of(*dice_ce_sums(two_classes(logits), target, self.ignore_index, self.kernel))

    def of(self, hits: Tensor, predicted: Tensor, true: Tensor, entropy: Tensor) -> Tensor:
        raise NotImplementedError


class CrossEntropyLoss(_FromSums):
    """The mean of ``-log p`` of the true class."""

    def of(self, hits: Tensor, predicted: Tensor, true: Tensor, entropy: Tensor) -> Tensor:
        return entropy / true.sum().clamp_min(1)


class TverskyLoss(_FromSums):
    """``1 - TP / (TP + alpha FP + beta FN)`` over the batch, averaged over the classes in it.

    A class that the batch lacks has no overlap to learn from, so pair this with cross-entropy.
    """

    def __init__(
        self, alpha: float = 0.3, beta: float = 0.7, smooth: float = 1.0, ignore_index: int = IGNORE
    ) -> None:
        super().__init__(ignore_index)
        self.alpha, self.beta, self.smooth = alpha, beta, smooth

    def of(self, hits: Tensor, predicted: Tensor, true: Tensor, entropy: Tensor) -> Tensor:
        errors = self.alpha * (predicted - hits) + self.beta * (true - hits)
        losses = errors / (hits + errors + self.smooth / 2).clamp_min(1e-12)
        return (losses * (true > 0)).sum() / (true > 0).sum().clamp_min(1)


class DiceLoss(TverskyLoss):
    """``1 - (2 TP + smooth) / (2 TP + FP + FN + smooth)``: Tversky with equal weights."""

    def __init__(self, smooth: float = 1.0, ignore_index: int = IGNORE) -> None:
        super().__init__(0.5, 0.5, smooth, ignore_index)


class FocalLoss(nn.Module):
    """Cross-entropy times ``(1 - p) ** gamma``, so that easy pixels count less."""

    def __init__(self, gamma: float = 2.0, ignore_index: int = IGNORE) -> None:
        super().__init__()
        self.gamma, self.ignore_index = gamma, ignore_index

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        logits = two_classes(logits).to(torch.promote_types(logits.dtype, torch.float32))
        each = F.cross_entropy(
            logits, target.long(), ignore_index=self.ignore_index, reduction="none"
        )
        # The floor keeps the gradient finite at p = 1 when gamma is below 1.
        weights = (1 - (-each).exp()).clamp_min(1e-12) ** self.gamma
        return (weights * each).sum() / (target != self.ignore_index).sum().clamp_min(1)


LOSSES = {"ce": CrossEntropyLoss, "dice": DiceLoss, "focal": FocalLoss, "tversky": TverskyLoss}


class SumOfLosses(_FromSums):
    """Several losses, named as in ``"ce+dice"``. All but the focal one share a softmax."""

    def __init__(self, names: str) -> None:
        super().__init__()
        parts = [LOSSES[name]() for name in names.split("+")]
        self.shared = [part for part in parts if isinstance(part, _FromSums)]
        self.others = [part for part in parts if not isinstance(part, _FromSums)]

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        losses = [super().forward(logits, target)] if self.shared else []
        return torch.stack(losses + [part(logits, target) for part in self.others]).sum()

    def of(self, hits: Tensor, predicted: Tensor, true: Tensor, entropy: Tensor) -> Tensor:
        return torch.stack([part.of(hits, predicted, true, entropy) for part in self.shared]).sum()
