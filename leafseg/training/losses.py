"""Losses of (N, C, H, W) logits and (N, H, W) class ids.

All work in fp32 under autocast too, stay finite when every pixel is ignored, and send no
gradient through ignored pixels.
"""

import torch
from torch import Tensor, nn

from leafseg.classes import IGNORE


class _Loss(nn.Module):
    def __init__(self, ignore_index: int = IGNORE) -> None:
        super().__init__()
        self.ignore_index = ignore_index

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        if logits.shape[1] == 1:  # a sigmoid's logit is a softmax over (0, logit)
            logits = torch.cat([torch.zeros_like(logits), logits], 1)
        log_p = logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(1)
        valid = (target != self.ignore_index)[:, None]
        ids = torch.where(valid, target[:, None], 0).long()
        return self.of(log_p, log_p.gather(1, ids), ids, valid)

    def of(self, log_p: Tensor, log_p_true: Tensor, ids: Tensor, valid: Tensor) -> Tensor:
        """The loss, from log-probabilities and from (N, 1, H, W) maps of the true class."""
        raise NotImplementedError


class FocalLoss(_Loss):
    """Cross-entropy times ``(1 - p) ** gamma``, so that easy pixels count less."""

    def __init__(self, gamma: float = 2.0, ignore_index: int = IGNORE) -> None:
        super().__init__(ignore_index)
        self.gamma = gamma

    def of(self, log_p: Tensor, log_p_true: Tensor, ids: Tensor, valid: Tensor) -> Tensor:
        loss = -log_p_true
        if self.gamma:  # the floor keeps the gradient finite at p = 1 when gamma is below 1
            loss = loss * (1 - log_p_true.exp()).clamp_min(1e-12) ** self.gamma
        return (loss * valid).sum() / valid.sum().clamp_min(1)


class CrossEntropyLoss(FocalLoss):
    """The mean of ``-log p`` of the true class."""

    def __init__(self, ignore_index: int = IGNORE) -> None:
        super().__init__(0.0, ignore_index)


class TverskyLoss(_Loss):
    """``1 - TP / (TP + alpha FP + beta FN)`` over the batch, averaged over the classes in it.

    A class that the batch lacks has no overlap to learn from, so pair this with cross-entropy.
    """

    def __init__(
        self, alpha: float = 0.3, beta: float = 0.7, smooth: float = 1.0, ignore_index: int = IGNORE
    ) -> None:
        super().__init__(ignore_index)
        self.alpha, self.beta, self.smooth = alpha, beta, smooth

    def of(self, log_p: Tensor, log_p_true: Tensor, ids: Tensor, valid: Tensor) -> Tensor:
        classes = torch.arange(log_p.shape[1], device=ids.device)[:, None, None]
        truth, p = (ids == classes) & valid, log_p.exp() * valid
        hits, predicted, true = (x.sum((0, 2, 3)) for x in (p * truth, p, truth))
        errors = self.alpha * (predicted - hits) + self.beta * (true - hits)
        losses = errors / (hits + errors + self.smooth / 2).clamp_min(1e-12)
        return (losses * (true > 0)).sum() / (true > 0).sum().clamp_min(1)


class DiceLoss(TverskyLoss):
    """``1 - (2 TP + smooth) / (2 TP + FP + FN + smooth)``: Tversky with equal weights."""

    def __init__(self, smooth: float = 1.0, ignore_index: int = IGNORE) -> None:
        super().__init__(0.5, 0.5, smooth, ignore_index)


LOSSES = {"ce": CrossEntropyLoss, "dice": DiceLoss, "focal": FocalLoss, "tversky": TverskyLoss}


class SumOfLosses(_Loss):
    """Several losses on one softmax, named as in ``"ce+dice"``."""

    def __init__(self, names: str) -> None:
        super().__init__()
        self.parts = [LOSSES[name]() for name in names.split("+")]

    def of(self, log_p: Tensor, log_p_true: Tensor, ids: Tensor, valid: Tensor) -> Tensor:
        return torch.stack([part.of(log_p, log_p_true, ids, valid) for part in self.parts]).sum()
