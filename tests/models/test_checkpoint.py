import json
import random
from pathlib import Path

import pytest
import safetensors.torch
import torch
from helpers import TINY, randomised, same_weights, save
from huggingface_hub import ModelCard

from leafseg import LeafsegError, create_model, save_model


def tiny(**options):
    return randomised(create_model("mixseg_t", **TINY, **options))


def load(folder):
    return create_model(f"local-dir:{folder}")


@pytest.fixture
def folder(tmp_path):
    return save_model(tiny(), tmp_path / "model", classes=["background", "leaf", "rust"])


def config_of(folder):
    return json.loads((folder / "config.json").read_bytes())


def test_a_checkpoint_is_three_files_with_every_argument(folder):
    assert {p.name for p in folder.iterdir()} == {"config.json", "model.safetensors", "README.md"}
    config = config_of(folder)
    assert config["format_version"] == 1 and config["args"]["depths"] == [1, 1, 1, 1]
    assert config["classes"][2] == {"name": "rust", "role": None}


def test_half_keeps_statistics_in_fp32(tmp_path):
    model = tiny()
    stored = safetensors.torch.load_file(
        save_model(model, tmp_path, half=True) / "model.safetensors"
    )
    assert stored["head.weight"].dtype == torch.float16
    assert stored["decoder.pw1.bn.running_var"].dtype == torch.float32
    x = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(load(tmp_path)(x), model(x), atol=1e-2, rtol=0)


def test_wrapped_and_channels_last_models_save(tmp_path):
    model = tiny().to(memory_format=torch.channels_last)
    save_model(torch.nn.DataParallel(torch.compile(model)), tmp_path)
    assert same_weights(load(tmp_path), model.cpu())


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-100], "truncated"),
        ("model.safetensors", lambda data: b"", "truncated"),
        ("model.safetensors", lambda _: safetensors.torch.save({"w": torch.ones(1)}), "missing"),
        ("config.json", lambda data: data[:50], "damaged"),
        ("config.json", lambda data: data + b" " * 2**20, "1 MB"),
        ("config.json", lambda _: b"[" * 100_000, "damaged"),
        ("config.json", lambda _: b'{"architecture": "resnet18"}', "not a leafseg checkpoint"),
    ],
)
def test_damaged_files_are_named(folder, name, damage, message):
    save(folder / name, damage((folder / name).read_bytes()))
    with pytest.raises(LeafsegError, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade leafseg"),
        ({"architecture": "os.system"}, "no model called"),
        ({"architecture": "manet", "args": {"encoder": "local-dir:/tmp"}}, "no encoder called"),
        ({"architecture": "manet", "args": {"checkpoint_path": "x.pth"}}, "no argument"),
        ({"architecture": "manet", "args": {"encoder": "convnext_xxlarge"}}, "far larger"),
        ({"args": {"widths": [10**6] * 4}}, "far larger"),
        ({"args": {"widths": [1] * 4, "depths": [10**12] * 4}}, "far larger"),
        ({"args": {"num_classes": 10**12}, "classes": None}, "far larger"),
        ({"args": {"in_chans": 10**12}}, "each input channel"),
        ({"preprocessing": {"size": 10**6, "mean": [0] * 3, "std": [1] * 3}}, "input size"),
        ({"classes": [{"name": "a", "role": None}, {"name": "b", "role": None}]}, "2 classes"),
    ],
)
def test_a_config_cannot_import_or_allocate(folder, change, message):
    save(folder / "config.json", config_of(folder) | change)
    with pytest.raises(LeafsegError, match=message):
        load(folder)


def test_a_mangled_config_loads_or_is_refused_cleanly(folder):
    rng, text, refused = random.Random(0), json.dumps(config_of(folder)), 0
    junk = [None, -1, 0, 1.5, "x", [], {}, [[1]], [None], {"a": 1}, True, [1e400]]
    for _ in range(150):
        config = json.loads(text)
        node = rng.choice([config, config["args"], config["preprocessing"], config["classes"][0]])
        node[rng.choice(list(node))] = rng.choice(junk)
        save(folder / "config.json", config)
        try:
            assert load(folder)(torch.zeros(1, 3, 32, 32)).shape == (1, 3, 32, 32)
        except LeafsegError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize("survives", range(5))
def test_a_save_that_dies_at_any_rename_leaves_one_whole_checkpoint(folder, survives, monkeypatch):
    old, new, calls = load(folder), tiny(num_classes=5), iter(range(9))

    def dying(real):
        def move(*args):
            if next(calls) >= survives:
                raise OSError(28, "No space left on device")
            return real(*args)

        return move

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", dying(Path.rename))
        patch.setattr(Path, "replace", dying(Path.replace))
        try:
            save_model(new, folder)
        except LeafsegError:
            assert survives < 4
    assert same_weights(load(folder), new if survives else old)
    save_model(old, folder)
    assert same_weights(load(folder), old) and len(list(folder.iterdir())) == 3


def test_saving_never_overwrites_someone_elses_files(tmp_path):
    readme = save(tmp_path / "README.md", "My project")
    with pytest.raises(LeafsegError, match="would overwrite"):
        save_model(tiny(), tmp_path)
    assert readme.read_text() == "My project"


def test_a_model_that_would_not_load_again_is_not_saved(tmp_path):
    model = tiny()
    model.decoder.dw2 = torch.nn.Identity()
    with pytest.raises(LeafsegError, match="would not open"):
        save_model(model, tmp_path)
    with pytest.raises(LeafsegError, match="create_model"):
        save_model(torch.nn.Linear(1, 1), tmp_path)


def test_changed_weights_lose_their_scores_and_keep_their_terms(tmp_path):
    base = save_model(tiny(), tmp_path / "base", metrics={"iou": 0.9}, license="cc-by-sa-4.0")
    model = load(base)
    assert config_of(save_model(model, tmp_path / "copy"))["metrics"] == {"iou": 0.9}
    tuned = save_model(randomised(model), tmp_path / "tuned")
    config = config_of(tuned)
    assert (config["metrics"], config["license"]) == ({}, "cc-by-sa-4.0")
    assert config["origins"] == [{"name": "base", "license": "cc-by-sa-4.0"}]
    assert str(tmp_path) not in (tuned / "README.md").read_text() + json.dumps(config)


def test_text_in_a_card_stays_text(tmp_path):
    name = "<script>x</script> | [a](b)\n# 锈病"
    save_model(tiny(), tmp_path, classes=["bg", "leaf", name], license="mine: {a}\n---\nb")
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.data.license, card.data.library_name) == ("other", "leafseg")
    assert r"| 2 | &lt;script&gt;x&lt;/script&gt; \| \[a\](b) \# 锈病 | not known |" in card.text
    assert load(tmp_path).classes[2].name == name
