import pytest
import segmentation_models_pytorch as smp
import torch
from helpers import same_weights

from leafseg import LeafsegError, create_model, list_models, save_model
from leafseg.models import registry
from leafseg.models.summary import count_parameters

NAMES = [
    "unet",
    "unetplusplus",
    "linknet",
    "fpn",
    "pspnet",
    "pan",
    "deeplabv3",
    "deeplabv3plus",
    "segformer",
    "hrnetv2",
]


@pytest.mark.parametrize("name", NAMES)
def test_trains_on_one_odd_photo(name):
    model = create_model(name, num_classes=2)
    logits = model(torch.randn(1, 3, 65, 90))
    logits.mean().backward()
    assert logits.shape == (1, 2, 65, 90) and model.head.weight.grad.abs().sum() > 0


def test_unet_is_the_size_of_smps():
    theirs = smp.Unet("resnet18", encoder_weights=None, classes=3)
    assert count_parameters(create_model("unet")) == count_parameters(theirs)


def test_without_the_extra_they_are_unlisted_and_name_it(monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    assert not list_models("unet*")
    with pytest.raises(LeafsegError, match=r"\[baselines\]"):
        create_model("unet")


def test_a_checkpoint_that_keeps_little_of_a_large_encoder_opens():
    model = create_model("pspnet_resnet101")
    assert same_weights(create_model(save_model(model, "run")), model)
