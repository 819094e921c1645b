import errno
import json
import math
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from helpers import TINY, read_csv, same_weights, save, torchrun
from PIL import Image

from leafseg import Predictor, create_model, evaluate, open_dataset, train
from leafseg.data.render import write_rendered
from leafseg.errors import DataError, TrainingError, UsageError, WeightsError
from leafseg.measure import Scores
from leafseg.training.loop import Trainer
from leafseg.training.run import RunFolder

QUICK = {
    "start_from": "none",
    "size": 64,
    "device": "cpu",
    "model_args": TINY | {"drop_path_rate": 0.1},
}


@pytest.fixture(scope="module")
def unbroken(leaves, tmp_path_factory):
    return train(leaves, out=tmp_path_factory.mktemp("run"), epochs=20, **QUICK)


def before_step(monkeypatch, number, action):
    step = Trainer._step

    def wrapped(self, *args):
        if self.position.step == number:
            monkeypatch.setattr(Trainer, "_step", step)
            action()
        return step(self, *args)

    monkeypatch.setattr(Trainer, "_step", wrapped)


def test_a_run_learns_and_leaves_a_model_with_its_record(unbroken, leaves):
    folder = unbroken.folder
    assert {p.name for p in folder.iterdir() if p.name[0] != "."} == {
        *("config.json", "model.safetensors", "README.md", "classes.yaml", "settings.json"),
        *("split.json", "thumbnails.zip", "log.csv", "curves.png", "samples.jpg", "val"),
    }
    log = read_csv(folder / "log.csv")
    assert float(log[-1]["loss"]) < 0.9 * float(log[0]["loss"]) and log[-1]["step"] == "40"
    assert "nothing" in unbroken.start
    assert json.loads((folder / "settings.json").read_text())["recipe"]["loss"] == "ce+dice"
    assert Predictor(unbroken).classes.roles == ["background", "leaf", "lesion"]
    scores = evaluate(unbroken, leaves)
    assert len(scores.photos) == 2 and scores.miou == pytest.approx(unbroken.metrics["miou"], 0.02)


def test_a_run_is_never_overwritten_by_accident(unbroken, leaves):
    shutil.copytree(unbroken.folder, "run")
    with pytest.raises(TrainingError, match="already holds a run"):
        train(leaves, out="run", epochs=1, **QUICK)
    with pytest.raises(DataError):
        train("missing", out="run", overwrite=True)
    assert same_weights(train(out="run", resume=True).model, unbroken.model)
    assert not same_weights(
        train(leaves, out="run", epochs=1, overwrite=True, **QUICK).model, unbroken.model
    )
    with pytest.raises(UsageError, match="did not write"):
        train(leaves, out=save("mine/README.md", "notes").parent, overwrite=True)


def test_a_run_does_not_replace_the_model_that_it_starts_from(unbroken, leaves):
    shutil.copytree(unbroken.folder, "run")
    with pytest.raises(UsageError, match="holds the model to start from"):
        train(leaves, "run", out="run", epochs=1, overwrite=True)
    assert same_weights(create_model(Path("run")), unbroken.model)


def test_running_out_of_memory_at_once_does_not_block_a_smaller_run(leaves, monkeypatch):
    before_step(monkeypatch, 0, lambda: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(TrainingError, match="not enough memory"):
        train(leaves, out="run", epochs=1, **QUICK)
    assert train(leaves, out="run", epochs=1, batch_size=2, **QUICK).metrics["images"] == 2


def test_two_runs_cannot_share_a_folder(leaves):
    first = RunFolder(Path("run"))
    first.open(False, False)
    with pytest.raises(TrainingError, match="Another run"):
        train(leaves, out="run", **QUICK)


def test_ctrl_c_saves_and_resuming_replays_nothing(unbroken, leaves, monkeypatch):
    shutil.copytree(leaves, "data")
    before_step(monkeypatch, 12, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train("data", out="run", epochs=20, **QUICK)
    with pytest.raises(TrainingError, match="epochs 20"):
        train(out="run", epochs=30, resume=True)
    shutil.copyfile("data/images/leaf_1.jpg", "data/images/leaf_2.jpg")
    with pytest.raises(DataError, match="leaf_2"):
        train(out="run", resume=True)
    before_step(monkeypatch, 12, lambda: pytest.fail("a step was replayed"))
    assert same_weights(train(leaves, out="run", resume=True).model, unbroken.model)


def test_a_killed_run_reaches_the_same_weights(unbroken, leaves):
    code = f"import leafseg; leafseg.train({str(leaves)!r}, out='run', epochs=20, **{QUICK})"
    code = f"import torch; torch.set_num_threads({torch.get_num_threads()}); {code}"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        while not Path("run/model.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert Path("run/resume.safetensors").exists()
    assert same_weights(train(out="run", resume=True).model, unbroken.model)


def test_a_full_disk_keeps_the_last_checkpoint(unbroken, leaves, monkeypatch):
    write = Path.write_bytes

    def no_room(path, data):
        write(path, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        before_step(patch, 19, lambda: patch.setattr(Path, "write_bytes", no_room))
        with pytest.raises(TrainingError, match="no room"):
            train(leaves, out="run", epochs=20, **QUICK)
    assert create_model("local-dir:run").num_classes == 3
    assert same_weights(train(out="run", resume=True).model, unbroken.model)


def test_a_diverged_run_stops(leaves):
    with pytest.raises(TrainingError, match="diverged"):
        train(leaves, out="run", epochs=20, lr=1e6, **QUICK)


def test_minutes_fit_the_whole_schedule(leaves, monkeypatch):
    ticks = iter(range(10**6))  # a clock that each reading moves on, whatever the machine's load
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 2)
    last = read_csv(train(leaves, out="run", minutes=2, **QUICK).folder / "log.csv")[-1]
    assert 80 < float(last["seconds"]) <= 120 and float(last["lr"]) < 2e-4


def test_bad_files_stop_a_run_before_it_starts(leaves):
    shutil.copytree(leaves, "data")
    save("data/images/leaf_1.jpg", b"x")
    save("data/masks/leaf_7.png", b"x")
    with pytest.raises(DataError, match=r"(?s)leaf_1\.jpg.*leaf_7\.png"):
        train("data", out="run")
    assert not Path("run/settings.json").exists()


def test_a_failed_download_is_an_error(leaves):
    with pytest.raises(WeightsError, match="ImageNet"):
        train(leaves, "manet_regnetx006_se", out="run", epochs=1)


def test_leaf_weights_are_the_default_start(leaves):
    run = train(leaves, out="run", epochs=1, freeze_encoder=True, lr=1e-5)
    assert "leaf weights mixseg_t." in run.start
    assert run.model.pretrained_cfg["origins"][-1]["name"] in run.start
    packaged = create_model("mixseg_t", pretrained=True)
    torch.testing.assert_close(run.model.encoder.state_dict(), packaged.encoder.state_dict())


@pytest.mark.parametrize(("recipe", "copies"), [("mixseg", 7), ("manet", 13)])
def test_the_papers_recipes_augment_only_the_training_photos(leaves, recipe, copies):
    run = train(leaves, out="run", recipe=recipe, epochs=1, batch_size=8, **QUICK)
    assert int(read_csv("run/log.csv")[-1]["step"]) == math.ceil(8 * copies / 8)
    assert run.metrics["images"] == 2


def test_tensorboard(leaves):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(leaves, out="run", epochs=1, tensorboard=True, **QUICK)
    assert len(events.EventAccumulator("run/tensorboard").Reload().Scalars("loss")) == 2


def test_two_processes_count_each_photo_once(leaves):
    for i in range(10):
        for kind, suffix in (("images", "jpg"), ("masks", "png")):
            name = f"{kind}/leaf_{i}.{suffix}"
            save(f"data/{'val' if i < 3 else 'train'}/{name}", (leaves / name).read_bytes())
    shutil.copy(leaves / "classes.yaml", "data")
    command = "-m leafseg train data --out run --epochs 8 --size 64 --start-from none --device cpu"
    torchrun(*command.split())
    scores, val = json.loads(Path("run/val/scores.json").read_text()), open_dataset("data", "val")
    assert scores["images"] == 3 and [sum(row) for row in scores["confusion"]] == list(val.pixels)
    assert scores["miou"] == pytest.approx(evaluate("run", val).miou, abs=0.01)
    assert read_csv("run/log.csv")[-1]["step"] == "7"  # 8 x 7 photos, in two batches of 4


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="reads Linux's list of threads")
def test_no_thread_of_the_process_group_outlives_python(leaves):
    """One that does can abort a run that has finished."""
    script = """
import atexit, pathlib, sys
threads = lambda: [p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")]
atexit.register(lambda: print(f"after {sum('gloo' in name for name in threads())}"))
from leafseg import train
train(sys.argv[1], "mixseg_n", out="run", epochs=1, size=64, device="cpu")
print(f"during {any('gloo' in name for name in threads())}")
"""
    printed = torchrun(save("script.py", script), leaves)
    assert printed.count("during True") == printed.count("after 0") == 2


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_on_a_gpu(leaves):
    run = train(leaves, out="run", epochs=60, **QUICK | {"device": None})
    assert run.metrics["iou"]["background"] > 0.7


def test_eval_knows_copies_of_the_training_photos(unbroken, leaves):
    shutil.copytree(leaves, "d")
    for path in Path("d").rglob("leaf_*"):
        save(path, Image.open(path).transpose(Image.Transpose.ROTATE_90), quality=80)
    assert "trained on 8 of these" in evaluate(unbroken, "d", "all").notes[0]


def test_a_second_round_validates_on_new_photos_and_remembers_the_first(unbroken, leaves):
    shutil.copytree(leaves, "d")
    write_rendered("d", 6, seed=50, shape=(96, 128), diseases=["blight"])
    first = json.loads((unbroken.folder / "split.json").read_text())
    trained = {name for name, photo in first.items() if photo["split"] == "train"}
    assert trained & {record.name for record in open_dataset("d", "val").records}
    second = train("d", unbroken, out="second", epochs=1)
    val = {row["image"] for row in read_csv("second/val/photos.csv")}
    assert len(val) > 1 and not val & trained
    only_new = train(write_rendered("e", 5, seed=70, shape=(96, 128)), second, out="3", epochs=1)
    assert {photo.name for photo in evaluate(only_new, "d").photos} == val


def test_fine_tuning_fixes_the_statistics_part_way_and_resumes_exactly(leaves, monkeypatch):
    options = {"model": "mixseg_n", "epochs": 5, "size": 64, "device": "cpu"}
    whole = train(leaves, out="whole", **options)
    before_step(monkeypatch, 6, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(leaves, out="run", **options)
    key = "decoder.pw2.bn.num_batches_tracked"
    begun = create_model("mixseg_n", pretrained=True).state_dict()[key]
    assert RunFolder(Path("run")).read_state()[0][f"model/{key}"] - begun == 4
    assert same_weights(train(out="run", resume=True).model, whole.model)


@pytest.mark.parametrize(("last", "kept"), [(0.77, 4), (0.7, 2)])
def test_few_val_photos_keep_a_later_checkpoint_unless_it_is_clearly_worse(
    leaves, monkeypatch, last, kept
):
    mious, saved = iter([0.5, 0.8, 0.6, last]), []
    save_best, validate = Trainer._save_best, Trainer._validate

    def scripted(self):
        with patch.object(Scores, "miou", next(mious)):
            return validate(self)

    monkeypatch.setattr(Trainer, "_validate", scripted)
    monkeypatch.setattr(
        Trainer, "_save_best", lambda t: (saved.append(t.position.step), save_best(t))
    )
    train(leaves, out="run", epochs=2, **QUICK)
    assert saved[-1] == kept


def test_classes_may_be_named_after_training(leaves):
    shutil.copytree(leaves, "d", ignore=shutil.ignore_patterns("*.yaml"))
    run = train("d", out="run", epochs=2, **QUICK)
    assert run.model.classes.names == ["background", "class_1", "class_2"]
    assert list(evaluate(run, leaves).iou.values()) == list(evaluate(run, "d").iou.values())
    assert Predictor(run, classes=leaves / "classes.yaml").classes.names[2] == "lesion"
    again = train(leaves, run, out="again", epochs=1, lr=1e-9)
    torch.testing.assert_close(again.model.head.weight, run.model.head.weight)
