import copy
import pickle

import numpy as np
import pytest
import timm
import torch
from helpers import TINY, python, randomised, same_weights
from timm.optim import create_optimizer_v2

from leafseg import LeafsegError, create_model, list_models, register_model, save_model
from leafseg.models import registry

CLASSES = ["background", "leaf", "lesion"]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_ENTRIES", dict(registry._ENTRIES))


@pytest.fixture
def stored(tmp_path):
    model = randomised(create_model("mixseg_t", classes=CLASSES, **TINY))
    return model, f"local-dir:{save_model(model, tmp_path / 'v1.2', metrics={'iou': 0.5})}"


def test_list_models():
    assert list_models("mixseg_*") == [f"mixseg_{size}" for size in "lmnst"]
    assert list_models(["mixseg_t", "*b0_eca"], exclude_filters="*pvt*") == [
        "manet_mitb0_eca",
        "mixseg_t",
    ]
    assert list_models("mixseg_t", pretrained=True) == ["mixseg_t.field"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mixseg-t", {}, "Did you mean mixseg_t"),
        ("manet_mit_b2_eca", {}, "Did you mean manet_mitb2_eca"),
        (
            "mixseg_l",
            {"pretrained": True},
            r"mixseg_t\.field.*leafseg train.*pretrained_encoder=True",
        ),
        ("mixseg_t.tea", {}, "no pretrained weights"),
        ("mixseg_t", {"n_classes": 2}, "Did you mean num_classes"),
        ("mixseg_t", {"num_classes": 0}, "from 1 up"),
        ("mixseg_t", {"drop_path_rate": 1.5}, "below 1"),
        ("mixseg_t", {"num_classes": 4, "classes": CLASSES}, "3 classes"),
        ("mixseg_t", {"pretrained": True, "lom": False}, "do not fit"),
        ("manet", {"attention": "gc"}, "pab, se, cbam, eca"),
        ("local-dir:nowhere", {}, "not a folder"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(LeafsegError, match=message):
        create_model(name, **options)


def test_a_source_always_loads_its_weights(stored):
    loaded = create_model(stored[1], pretrained=False)
    assert same_weights(loaded, stored[0]) and not loaded.training
    assert loaded.classes.roles == CLASSES and loaded.pretrained_cfg["metrics"] == {"iou": 0.5}
    assert timm.data.resolve_model_data_config(loaded)["input_size"] == (3, 512, 512)


def test_a_new_head_keeps_everything_else(stored):
    loaded = create_model(stored[1], num_classes=5)
    assert same_weights(loaded.encoder, stored[0].encoder)
    assert same_weights(loaded.decoder, stored[0].decoder)
    assert (loaded.num_classes, loaded.classes, loaded.pretrained_cfg["metrics"]) == (5, None, {})


@pytest.mark.parametrize("channels", [1, 4, 6])
def test_in_chans_adapts_the_stem(stored, channels):
    loaded = create_model(stored[1], in_chans=channels)
    assert len(loaded.pretrained_cfg["mean"]) == channels
    grey = torch.randn(1, 1, 64, 64)
    logits = loaded(grey.expand(-1, channels, -1, -1))
    assert logits.shape == (1, 3, 64, 64)
    if channels != 4:  # each colour's filter then counts equally, as it did
        torch.testing.assert_close(logits, stored[0](grey.expand(-1, 3, -1, -1)))


def test_features_only(stored):
    extractor = create_model(stored[1], features_only=True, out_indices=(1, 3))
    x = torch.randn(1, 3, 70, 33)
    assert [f.shape[1:] for f in extractor(x)] == [(8, 9, 5), (16, 3, 2)]
    assert torch.equal(extractor(x)[1], stored[0].forward_features(x)[3])
    assert extractor.feature_info.channels() == [8, 16]
    assert extractor.feature_info.reduction() == [8, 32]


def test_reset_classifier_is_saved(stored, tmp_path):
    model = stored[0].double()
    model.reset_classifier(7)
    assert model.get_classifier().weight.dtype == torch.float64 and model.classes is None
    assert create_model(f"local-dir:{save_model(model, tmp_path / 'new')}").num_classes == 7


@pytest.mark.parametrize("name", ["mixseg_t", "manet_mitb0_eca"])
def test_drop_path_acts_only_in_training(name):
    model, x = create_model(name, drop_path_rate=0.5), torch.randn(4, 3, 64, 64)
    assert not torch.equal(model(x), model(x))
    assert torch.equal(model.eval()(x), model(x))


@pytest.mark.parametrize("name", ["mixseg_t", "manet_mitb0_eca", "manet_regnetx006_se"])
def test_grad_checkpointing_stores_less_for_the_same_gradients(name):
    model, x = create_model(name), torch.randn(2, 3, 64, 64)
    results = []
    for enable in (False, True):
        model.set_grad_checkpointing(enable)
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, kept=kept: kept.append(t.numel()) or t, lambda t: t
        ):
            loss = model(x).square().mean()
        results.append((sum(kept), torch.autograd.grad(loss, list(model.parameters()))))
    assert results[1][0] < 0.9 * results[0][0]
    torch.testing.assert_close(results[0][1], results[1][1])


def test_a_frozen_encoder_keeps_weights_and_statistics():
    model = create_model("mixseg_t", **TINY)
    before = copy.deepcopy(model)
    model.freeze_encoder()
    model.eval().train()(torch.randn(2, 3, 64, 64)).square().mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert same_weights(model.encoder, before.encoder)
    assert not same_weights(model.decoder, before.decoder)
    model.unfreeze_encoder()
    assert model.encoder.training and all(p.requires_grad for p in model.parameters())


def test_models_pickle(stored):
    assert same_weights(pickle.loads(pickle.dumps(stored[0])), stored[0])


def test_another_package_registers_a_model_and_its_weights(tmp_path):
    @register_model(weights={"v1": f"local-dir:{tmp_path / 'v1'}"})
    def per_pixel(pretrained=False, num_classes=3, in_chans=3, **kwargs):
        return torch.nn.Conv2d(in_chans, num_classes, 1, **kwargs)

    model = create_model("per_pixel", bias=False)
    save_model(model, tmp_path / "v1")
    assert "per_pixel.v1" in list_models(pretrained=True)
    assert same_weights(create_model("per_pixel", pretrained=True), model)
    assert create_model("per_pixel.v1", num_classes=5).weight.shape[0] == 5


def test_registration_refuses_taken_names_and_unpinned_weights():
    with pytest.raises(LeafsegError, match="already"):
        register_model(lambda: None, name="mixseg_t")
    with pytest.raises(LeafsegError, match="REVISION"):
        register_model(lambda: None, name="other", weights={"a": "hf-hub:org/repo"})


def test_importing_the_zoo_loads_and_changes_nothing_else():
    code = """
import sys, leafseg
assert "torch" not in sys.modules
import timm, torch, warnings
state = lambda: (torch.get_num_threads(), torch.get_rng_state().tolist(), list(warnings.filters))
before, loaded = state(), set(sys.modules)
from leafseg import create_model
assert state() == before
print(*{name.split(".")[0] for name in set(sys.modules) - loaded})
"""
    heavy = {"cv2", "matplotlib", "typer", "rich", "accelerate", "segmentation_models_pytorch"}
    added = set(python("-c", code).split())
    assert "leafseg" in added and not added & heavy


@pytest.mark.parametrize(
    ("classes", "rows"),
    [
        (["background", "lesion", "leaf"], [0, 2, 1]),
        (["background", "leaf", "rust"], [0, 1, 2]),
        ({"rust": "lesion", "soil": "background", "blade": "leaf"}, [2, 0, 1]),
        ({"background": None, "leaf": None, "rust": "lesion", "scab": "lesion"}, [0, 1, 2, 2]),
        ({"background": None, "leaf": None, "lesion": None, "ruler": "other"}, [0, 1, 2, 0]),
    ],
)
def test_trained_rows_follow_their_classes(classes, rows):
    old = create_model("mixseg_t", pretrained=True).head.weight
    new = create_model("mixseg_t", pretrained=True, classes=classes).head.weight
    assert torch.equal(new, old[rows])


def test_a_path_is_a_checkpoint_and_a_bare_folder_says_how_to_name_it():
    folder = save_model(model := create_model("mixseg_t", num_classes=np.int64(6), **TINY), "run")
    assert same_weights(create_model(folder), model)
    for name in ("run", "hf_hub:org/repo"):
        with pytest.raises(LeafsegError, match="local-dir:PATH or hf-hub:"):
            create_model(name)


def test_your_own_preprocessing_is_checked_and_stored():
    own = {"mean": [0.5] * 4, "std": [0.1] * 4, "input_size": (4, 384, 96)}
    model = create_model("mixseg_n", True, in_chans=4, pretrained_cfg_overlay=own)
    cfg = create_model(save_model(model, "run")).pretrained_cfg
    assert cfg["input_size"] == (4, 192, 192) and cfg["std"] == (0.1,) * 4
    assert [origin["name"] for origin in cfg["origins"]] == ["mixseg_n.coffee", "mixseg_n.field"]
    for wrong in (own, {"interpolation": "bicubic"}):
        with pytest.raises(LeafsegError, match="mean and std"):
            create_model("mixseg_n", pretrained_cfg_overlay=wrong)


def test_timms_layer_decay_finds_the_layers():
    optimizer = create_optimizer_v2(create_model("mixseg_n"), "adamw", layer_decay=0.75)
    assert len({group["lr_scale"] for group in optimizer.param_groups}) > 3
