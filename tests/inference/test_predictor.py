import numpy as np
import pytest
import torch
from helpers import TINY, ByColour, iou, painted, photo, save
from PIL import Image
from timm.utils import ModelEmaV3
from torch.optim.swa_utils import AveragedModel

from leafseg import Predictor, create_model, save_model
from leafseg.data.render import render_leaf
from leafseg.errors import UsageError, WeightsError


@pytest.fixture(scope="module")
def predictor():
    return Predictor("mixseg_t", device="cpu")


@pytest.fixture(scope="module")
def scene():
    return render_leaf(3, (385, 523), diseases=["blight"], backgrounds=["paper"])


def test_measures_a_rendered_leaf(predictor, scene):
    result = predictor(scene.photo)
    assert result.mask.dtype == np.uint8 and result.mask.shape == scene.mask.shape
    assert (
        iou(result.mask > 0, scene.mask > 0) > 0.95 and iou(result.mask == 2, scene.mask == 2) > 0.8
    )
    truth = 100 * (scene.mask == 2).sum() / (scene.mask > 0).sum()
    assert result.severity == pytest.approx(truth, abs=2)
    assert sum(lesion.area for lesion in result.lesions) == result.areas["lesion"]
    assert result.leaves[0].area == pytest.approx((scene.mask > 0).sum(), rel=0.05)


def test_a_path_a_picture_and_an_array_agree(predictor, scene):
    picture, expected = Image.fromarray(scene.photo), predictor(scene.photo).mask
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = save("turned.png", picture.transpose(Image.Transpose.ROTATE_90), exif=exif)
    for source in (picture, save("a.png", picture), "a.png", turned, Image.open(turned)):
        assert (predictor(source).mask == expected).all()


@pytest.mark.parametrize("shape", [(1, 1), (275, 800), (3000, 7)])
def test_any_size(predictor, shape):
    assert predictor(photo(0, shape)).mask.shape == shape


def test_the_overlay_blends_at_half_and_leaves_the_background(predictor, scene):
    result = predictor(scene.photo)
    drawn, lesion = np.asarray(result.overlay()), result.mask == 2
    assert (drawn == scene.photo)[result.mask == 0].all()
    assert abs(drawn[lesion] - (scene.photo[lesion] / 2 + np.array([230, 25, 35]) / 2)).max() < 1.5


def test_no_leaf_gives_no_severity(predictor):
    result = predictor(Image.new("RGB", (300, 200), "white"))
    assert result.severity is None and "No leaf" in result.note


def test_roles_are_never_guessed_and_a_module_is_left_as_it_was():
    model = create_model("mixseg_t", **TINY)
    result = Predictor(model)(photo(0))
    assert result.severity is None and "classes.yaml" in result.note and model.training
    save_model(model, "m", classes=["background", "leaf", "rust"])
    given = {"rust": "lesion", "leaf": None, "background": None}
    assert Predictor("m", classes=given).classes.roles == ["background", "leaf", "lesion"]
    with pytest.raises(UsageError, match="not the model's"):
        Predictor("m", classes=["background", "leaf", "scab"])


def test_weights_that_are_missing_or_damaged_are_an_error():
    with pytest.raises(WeightsError, match="no pretrained weights"):
        Predictor("mixseg_l")
    model = create_model("mixseg_t", **TINY)
    model.head.bias.data[0] = torch.nan
    with pytest.raises(WeightsError, match="not finite"):
        Predictor(model)(photo(0))


def test_probabilities_are_not_taken_for_logits():
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1), torch.nn.Sigmoid())
    model[0].bias.data[0] = -9
    assert Predictor(model[:1], size=64)(photo(0)).mask.shape == (48, 64)
    with pytest.raises(UsageError, match="probabilities"):
        Predictor(model, size=64)(photo(0))


def test_specks_are_background_unless_they_are_kept():
    mask = np.zeros((256, 256), np.uint8)
    mask[9:11, 9:11] = 2
    assert Predictor(ByColour(), size=256)(painted(mask)).flags == ["no_leaf"]
    mask[50:200, 50:200], mask[220:240, 20:40], mask[220:230, 100:110] = 1, 1, 1
    mask[100, 100] = 2
    result = Predictor(ByColour(), size=256)(painted(mask))
    assert [leaf.area for leaf in result.leaves] == [150**2, 20**2] and result.lesion_area == 1
    assert result.specks_px == 104
    assert (Predictor(ByColour(), size=256, keep_specks=True)(painted(mask)).mask == mask).all()


def test_a_hesitant_model_is_flagged():
    model, picture = ByColour(), painted(np.pad(np.ones((40, 40), int), 12))
    assert Predictor(model, size=64)(picture).flags == []
    for parameter in model.parameters():
        parameter.data /= 50
    assert Predictor(model, size=64)(picture).flags == ["unsure"]


def test_with_flips_a_flipped_photo_gives_the_flipped_mask():
    picture = render_leaf(4, (128, 160)).photo
    flips, plain = (Predictor(size=143, flips=on) for on in (True, False))
    assert (flips(picture[::-1]).mask[::-1] != flips(picture).mask).sum() <= 1
    assert (plain(picture[::-1]).mask[::-1] != plain(picture).mask).sum() > 5


def test_a_model_of_five_channels_takes_arrays():
    model = create_model("mixseg_t", in_chans=5, **TINY)
    bands = np.random.default_rng(0).integers(0, 256, (150, 200, 5), dtype=np.uint8)
    result = Predictor(model, size=64, tile=64)(bands)
    assert result.mask.shape == (150, 200) and result.overlay().size == (200, 150)


@pytest.mark.parametrize("wrapper", [ModelEmaV3, AveragedModel])
def test_an_averaged_model_keeps_its_classes_and_preprocessing(wrapper):
    model = create_model("mixseg_n", pretrained=True)
    model.pretrained_cfg.update(mean=(0.2,) * 3, input_size=(3, 256, 64))
    predictor, pixels = Predictor(wrapper(model)), render_leaf(0).photo
    assert predictor.preprocessing.size == 128
    assert predictor(pixels).severity == Predictor(model)(pixels).severity


@pytest.mark.parametrize("channels", [1, 4])
def test_a_sensors_twelve_bits_reach_the_model(channels):
    own = {"mean": [0] * channels, "std": [1] * channels, "input_size": (channels, 64, 64)}
    model = create_model("mixseg_t", in_chans=channels, pretrained_cfg_overlay=own, **TINY)
    values = np.random.default_rng(0).integers(0, 4096, (64, 64, channels), np.uint16)
    predictor = Predictor(model)
    for array in (values, values / 65535):
        x = predictor.preprocessing(array)[0].movedim(0, -1)
        assert np.allclose(x, values / 65535, atol=1e-6)
        assert predictor(array).overlay().size == (64, 64)
    assert Predictor(model, tile=64)(np.tile(values, (2, 3, 1))).mask.shape == (128, 192)
