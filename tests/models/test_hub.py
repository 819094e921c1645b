import pytest
from helpers import TINY, example, randomised, same_weights, save
from huggingface_hub import constants

from leafseg import LeafsegError, create_model, list_models, push_to_hub, save_model
from leafseg.cli import main


def tiny():
    return randomised(create_model("mixseg_t", classes=["bg", "leaf", "lesion"], **TINY))


def test_round_trip_with_revisions(hub):
    first, second, branch = tiny(), tiny(), tiny()
    pinned = push_to_hub(first, "lab/rust")
    push_to_hub(second, "lab/rust")
    push_to_hub(branch, "lab/rust", revision="trial/2")
    assert hub.repos["lab/rust"]["private"]
    assert same_weights(create_model(pinned), first)
    assert same_weights(create_model("hf-hub:lab/rust"), second)
    assert same_weights(create_model("hf-hub:lab/rust@trial/2"), branch)
    assert create_model(pinned).classes == first.classes


def test_cache_and_offline_mode(hub, monkeypatch, tmp_path):
    model = tiny()
    push_to_hub(model, "lab/rust")
    create_model("hf-hub:lab/rust")
    hub.requests.clear()
    create_model("hf-hub:lab/rust")
    assert {method for method, _ in hub.requests} == {"HEAD"}

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert same_weights(create_model("hf-hub:lab/rust"), model) and not hub.requests
    with pytest.raises(LeafsegError, match="Cannot get lab/rust"):
        create_model("hf-hub:lab/rust", cache_dir=tmp_path / "empty")


def test_push_sends_the_model_and_nothing_else_of_a_run(hub, tmp_path, capsys):
    run = save_model(tiny(), tmp_path / "run")
    save(run / "samples.jpg", b"the user's photos")
    with pytest.raises(SystemExit, match="0"):
        main(["push", str(run), "lab/rust", "--public"])
    files = hub.commits[hub.repos["lab/rust"]["refs"]["main"]]
    assert set(files) == {"config.json", "model.safetensors", "README.md"}
    assert not hub.repos["lab/rust"]["private"] and "hf-hub:lab/rust@" in capsys.readouterr().out


def test_failures_are_clear(hub, tmp_path):
    push_to_hub(tiny(), "lab/rust")
    for name in ("lab/none", "lab/rust@none", "not a name"):
        with pytest.raises(LeafsegError, match="Cannot get"):
            create_model(f"hf-hub:{name}")
    with pytest.raises(LeafsegError, match="Cannot push"):
        push_to_hub(tiny(), "lab/other", token="bad")
    save(save_model(tiny(), tmp_path / "run") / "model.safetensors", b"cut")
    with pytest.raises(LeafsegError, match="truncated"):
        push_to_hub(tmp_path / "run", "lab/other")
    assert "lab/other" not in hub.repos


def test_a_foreign_repository_is_refused_before_its_weights_are_fetched(hub):
    push_to_hub(tiny(), "lab/bert")
    hub.commits[hub.repos["lab/bert"]["refs"]["main"]]["config.json"] = b'{"model_type": "bert"}'
    with pytest.raises(LeafsegError, match="not a leafseg checkpoint"):
        create_model("hf-hub:lab/bert")
    assert not any("safetensors" in path for _, path in hub.requests)


def test_the_owner_publishes_all_packaged_weights_with_one_command(hub):
    example("publish_weights.py", "owner")
    assert sorted(hub.repos) == [f"owner/{name}" for name in list_models(pretrained=True)]
    pulled = create_model("hf-hub:owner/mixseg_n.field")
    assert same_weights(pulled, create_model("mixseg_n.field"))
