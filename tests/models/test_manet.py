import huggingface_hub
import pytest
import segmentation_models_pytorch as smp
import timm
import torch
from helpers import randomised

from leafseg import LeafsegError, create_model, from_smp, list_models, save_model
from leafseg.models import LicenseWarning
from leafseg.models.summary import count_parameters


def test_has_the_size_of_the_papers_model():
    with torch.device("meta"):
        assert count_parameters(create_model("manet_mitb2_pab")) == 34_971_891
    assert len(list_models("manet_*")) == (6 + 2 + 8) * 4


# Patches, a map at stride 1, unpadded convolutions, NHWC maps, and three levels only.
@pytest.mark.parametrize(
    "encoder", ["convnext_atto", "vgg11", "inception_v3", "mambaout_femto", "repvit_m0_9", "dla34"]
)
@torch.no_grad()
def test_takes_any_pyramid(encoder):
    model = create_model("manet", encoder=encoder, attention="cbam").eval()
    for size in ((32, 32), (75, 131)):
        assert model(torch.randn(1, 3, *size)).shape == (1, 3, *size)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("swin_tiny_patch4_window7_224", "fixed input size"),
        ("vit_tiny_patch16_224", "fixed input size"),
        ("convmixer_768_32", "feature pyramid"),
        ("resnet19", "Did you mean resnet1"),
        ("hf-hub:timm/resnet18.a1_in1k", "no encoder called"),
    ],
)
def test_refuses_what_it_cannot_use(encoder, message):
    with pytest.raises(LeafsegError, match=message):
        create_model("manet", encoder=encoder)


@pytest.mark.filterwarnings("ignore::leafseg.models.LicenseWarning")
@pytest.mark.parametrize(
    ("encoder", "options"),
    [
        ("mit_b0", {"classes": 3}),
        ("resnet18", {"in_channels": 4, "classes": 1}),
        (
            "resnet18",
            {"encoder_depth": 3, "decoder_channels": (24, 16, 8), "decoder_pab_channels": 8},
        ),
        ("tu-convnext_atto", {"classes": 6}),
        ("tu-mobilenetv3_small_050", {"classes": 2, "in_channels": 1}),
    ],
)
@torch.no_grad()
def test_from_smp_gives_the_same_logits_after_saving(encoder, options, tmp_path):
    original = randomised(smp.MAnet(encoder, encoder_weights=None, **options)).train()
    converted = create_model(f"local-dir:{save_model(from_smp(original), tmp_path / 'm')}")
    assert original.training and converted.classes is None
    x = torch.randn(2, options.get("in_channels", 3), 96, 64)
    torch.testing.assert_close(converted(x), original.eval()(x), atol=1e-4, rtol=1e-4)
    assert ("non-commercial" in converted.pretrained_cfg["license"]) == (encoder == "mit_b0")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: smp.MAnet("densenet121", encoder_weights=None), "outputs differ"),
        (
            lambda: smp.MAnet("resnet18", encoder_weights=None, decoder_interpolation="bilinear"),
            "differ",
        ),
        (lambda: smp.MAnet("resnet18", encoder_weights=None, decoder_use_norm=False), "do not fit"),
        (lambda: smp.Unet("resnet18", encoder_weights=None), "not Unet"),
    ],
)
def test_from_smp_refuses_what_would_differ(make, message):
    with pytest.raises(LeafsegError, match=message):
        from_smp(randomised(make()))


@pytest.mark.parametrize("pickled", [False, True])
@torch.no_grad()
def test_mit_loads_a_checkpoint_that_transformers_writes(pickled, tmp_path, monkeypatch):
    import safetensors.torch
    import transformers

    theirs = randomised(
        transformers.SegformerForImageClassification(transformers.SegformerConfig())
    )
    theirs.save_pretrained(tmp_path)
    if pickled:
        stored = safetensors.torch.load_file(tmp_path / "model.safetensors")
        torch.save(stored, tmp_path / "pytorch_model.bin")

    def download(repo, name):
        assert repo == "nvidia/mit-b0"
        if pickled and name == "model.safetensors":
            raise huggingface_hub.errors.EntryNotFoundError(name)
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.warns(LicenseWarning, match="NVIDIA"):
        model = create_model("manet_mitb0_eca", pretrained_encoder=True).eval()
    x = torch.randn(1, 3, 64, 96)
    expected = theirs.segformer(x, output_hidden_states=True).hidden_states
    for ours, reference in zip(model.forward_features(x)[:3], expected, strict=False):
        torch.testing.assert_close(ours, reference, atol=2e-3, rtol=1e-3)  # LayerNorm's eps differs
    last = model.forward_features(x)[3].mean((2, 3))
    torch.testing.assert_close(theirs.classifier(last), theirs(x).logits, atol=2e-3, rtol=1e-3)
    with pytest.warns(LicenseWarning):  # the terms travel with what is saved
        create_model(f"local-dir:{save_model(model, tmp_path / 'tuned')}")


@pytest.mark.parametrize("name", ["manet_mitb0_eca", "manet_regnetx006_se", "mixseg_t"])
def test_an_encoder_that_cannot_be_had_is_an_error(name):
    with pytest.raises(LeafsegError, match="ImageNet weights"):
        create_model(name, pretrained_encoder=True)


def test_every_named_cnn_has_imagenet_weights_in_timm():
    from leafseg.models.encoders import SHORT_NAMES

    for name in (name for name in SHORT_NAMES.values() if not name.startswith("mit")):
        assert timm.models.get_pretrained_cfg(name).has_weights, name


@pytest.mark.network
def test_imagenet_encoder_comes_from_the_hub():
    model = create_model("manet", encoder="resnet18", pretrained_encoder=True, in_chans=4)
    reference = timm.create_model("resnet18", pretrained=True)
    assert torch.equal(model.encoder.model.layer4[1].conv2.weight, reference.layer4[1].conv2.weight)
    assert model.pretrained_cfg["origins"] == [
        {"name": "timm/resnet18.a1_in1k", "license": "apache-2.0"}
    ]
