import pytest
import torch
import torch.nn.functional as F
from segmentation_models_pytorch import losses as smp

from leafseg.training import CrossEntropyLoss, DiceLoss, FocalLoss, TverskyLoss
from leafseg.training.losses import SumOfLosses

ALL = [
    CrossEntropyLoss(),
    DiceLoss(),
    FocalLoss(),
    FocalLoss(0.5),
    TverskyLoss(),
    SumOfLosses("ce+dice"),
]


def batch():
    target = torch.randint(3, (2, 9, 11))
    target[0, :3] = 255
    return (3 * torch.randn(2, 3, 9, 11)).requires_grad_(), target


def test_values_match_other_implementations():
    logits, target = batch()
    each = F.cross_entropy(logits, target, ignore_index=255, reduction="none")[target != 255]
    options = {"mode": "multiclass", "ignore_index": 255}
    for ours, theirs in [
        (CrossEntropyLoss(), each.mean()),
        (FocalLoss(2), ((1 - (-each).exp()) ** 2 * each).mean()),
        (DiceLoss(smooth=0), smp.DiceLoss(**options)(logits, target)),
        (TverskyLoss(smooth=0), smp.TverskyLoss(alpha=0.3, beta=0.7, **options)(logits, target)),
        (SumOfLosses("ce+dice"), each.mean() + DiceLoss()(logits, target)),
    ]:
        torch.testing.assert_close(ours(logits, target), theirs)


@pytest.mark.parametrize("loss", ALL)
def test_ignored_pixels_count_for_nothing(loss):
    logits, target = batch()
    value = loss(logits, target)
    (gradient,) = torch.autograd.grad(value, logits)
    assert not gradient[0, :, :3].any() and gradient[1].any()
    other = logits.detach().clone()
    other[0, :, :3] = torch.randn(3, 3, 11)
    torch.testing.assert_close(loss(other, target), value)


@pytest.mark.parametrize("loss", ALL)
@pytest.mark.parametrize("fill", [0, 255])
def test_always_finite_in_fp16(loss, fill):
    logits = (200 * torch.randn(1, 3, 300, 300)).half().requires_grad_()
    value = loss(logits, torch.full((1, 300, 300), fill))
    value.backward()
    assert value.dtype == torch.float32 and value.isfinite() and logits.grad.isfinite().all()
    assert (value == 0) == (fill == 255)


def test_all_lesion_on_a_healthy_leaf_is_punished():
    logits = torch.zeros(1, 3, 8, 8)
    logits[:, 2] = 20
    SumOfLosses("ce+dice")(logits.requires_grad_(), torch.ones(1, 8, 8).long()).backward()
    assert logits.grad[:, 2].sum() > 0.9
