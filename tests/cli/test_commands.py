import json
from pathlib import Path

import numpy as np
import pytest
from helpers import blocks, photo, python, read_csv, save
from PIL import Image

from leafseg import Predictor, create_model, save_model
from leafseg.cli import main


@pytest.fixture
def run(capsys):
    def command(*args, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed
        return printed.err if status else printed.out

    return command


def test_demo(run):
    assert "True (%)" in run("demo")
    assert len(read_csv("leafseg-demo/results.csv")) == 6
    assert len(list(Path("leafseg-demo/overlays").glob("*.jpg"))) == 6


def test_models(run):
    listing = run("models")
    assert "mixseg_t.field (apache-2.0)" in listing and "non-commercial" in listing
    assert "mixseg" not in run("models", "manet_mit*")


def test_predict_gives_each_photo_its_own_files_and_row(run, leaves):
    names = ["=1+1.jpg", "a.jpg", "a.png", "sub/a.jpg", "叶.JPG"]
    for i, name in enumerate(names):
        save(f"in/{name}", Image.open(leaves / f"images/leaf_{i}.jpg"))
    save("in/broken.jpg", b"x")
    for _ in range(2):  # the second run must not take the first one's output for photos
        assert "broken.jpg" in run("predict", "in", "--out", "in/out", "--size", 128, status=1)
        rows = {row["image"]: row for row in read_csv("in/out/results.csv")}
        assert rows.pop("broken.jpg")["error"] and list(rows) == ["'=1+1.jpg", *names[1:]]
    predictor = Predictor(size=128)
    for name, row in zip(names, rows.values(), strict=True):
        result = predictor(f"in/{name}")
        assert (np.asarray(Image.open(f"in/out/{row['mask']}")) == result.mask).all()
        assert float(row["severity_percent"]) == pytest.approx(result.severity, rel=1e-5)


def test_predict_with_a_scale_then_measure_and_train_on_its_labels(run, leaves):
    options = "--dpi", 254, "--size", 256, "--labelme"
    assert "10 of 10" in run("predict", leaves, "--out", "out", *options)  # the masks are left out
    assert "10 of them in an earlier run" in run("predict", leaves, "--out", "out", *options)
    run("measure", "out/labelme", "--out", "own", "--pixels-per-mm", 10)
    for ours, theirs in zip(read_csv("out/results.csv"), read_csv("own/results.csv"), strict=True):
        assert float(ours["leaf_area_mm2"]) == pytest.approx(int(ours["leaf_area_px"]) / 100)
        assert float(theirs["leaf_area_mm2"]) == pytest.approx(float(ours["leaf_area_mm2"]), 0.03)
    run("train", "out/labelme", "--out", "run", "--epochs", 1, "--size", 64, "--model", "mixseg_n")
    assert Predictor("run").classes.roles == ["background", "leaf", "lesion"]


def test_corrections_may_name_diseases_and_unchanged_predictions_are_told(run, leaves):
    run("predict", leaves, "--out", "out", "--size", 128, "--labelme")
    assert "10 of the 10 label files are predictions" in run("eval", "out/labelme", "--size", 64)
    path = Path("out/labelme/images/leaf_0.json")
    document = json.loads(path.read_text())
    document["shapes"].append({"label": "rust", "points": [[0, 0], [0, 3], [3, 3], [3, 0]]})
    save(path, document)
    report = json.loads(run("check", "out/labelme", "--json"))
    assert report["classes"]["rust"] == 16 and report["roles"]["rust"] is None
    with Path("out/labelme/classes.yaml").open("a") as file:
        file.write("rust: {role: lesion}\n")
    printed = run("check", "out/labelme")
    assert "9 of the 10 label files" in printed and "'lesion' is used beside" in printed
    run("measure", "out/labelme", "--out", "own", "--pixels-per-mm", 2)
    row = read_csv("own/results.csv")[0]
    assert row["mm2_rust"] == "4" and "lie on no leaf" in row["note"]
    page = Path("own/report.html").read_text("utf-8")
    assert "<th>rust (%)</th>" in page and "<th>Leaf area (mm²)</th>" in page


def test_a_class_that_the_model_missed_in_validation_is_warned_of(run, leaves):
    scores = {"val": {"iou": {"background": 0.9, "leaf": 0.8, "lesion": 0.0}}}
    save_model(create_model("mixseg_n", pretrained=True), "weak", metrics=scores)
    run("predict", leaves, "--model", "weak", "--out", "out", "--size", 64)
    assert "under 10% for lesion" in Path("out/report.html").read_text("utf-8")


def test_explain_replaces_only_its_own_pictures(run):
    original = save("a.png", photo(0)).read_bytes()
    for _ in range(2):
        run("explain", "a.png", "--model", "mixseg_n", "--class", "leaf")
    assert Image.open("leafseg-explain/a_gradcam_leaf.png").size == (64, 48)
    assert "would be lost" in run("explain", "a.png", "--out", "a.png", status=1)
    assert Path("a.png").read_bytes() == original


def test_check_drafts_classes_that_work_and_leaves_the_folder_alone(run):
    for i, split in enumerate(["train", "train", "val"]):
        save(f"d/{split}/images/{i}.jpg", photo(i % 2))
        save(f"d/{split}/masks/{i}.png", blocks())
    before = sorted(Path("d").rglob("*"))
    assert "is a copy" in run("check", "d")
    assert sorted(Path("d").rglob("*")) == before and Image.open("leafseg-check/overlays.jpg")
    draft = Path("leafseg-check/classes.yaml").read_text()
    save(
        "mine.yaml",
        draft.replace("class_1", "blade").replace("'?'", "leaf", 1).replace("'?'", "lesion"),
    )
    report = json.loads(run("check", "d", "--json", "--classes", "mine.yaml"))
    assert report["images"] == 3 and report["leaks"] == ["val/images/2.jpg"]
    assert report["classes"] == {"background": 4608, "blade": 4224, "class_2": 384}
    assert list(report["roles"].values()) == ["background", "leaf", "lesion"]


def test_train_then_eval_and_predict(run, leaves):
    run("train", leaves, "--out", "runs/a", "--epochs", 1, "--size", 64)
    assert json.loads(run("eval", leaves, "--model", "runs/a", "--json"))["images"] == 2
    assert "trained on 8 of these" in run("eval", leaves, "--model", "runs/a", "--split", "all")
    assert "10 of 10" in run("predict", leaves / "images", "--model", "runs/a", "--out", "out")


def test_export_then_predict(run, leaves):
    run("export", "--out", "m.onnx", "--size", "96x128", "--int8", leaves / "images")
    run("predict", leaves / "images", "--model", "m.onnx", "--out", "out")
    assert {row["precision"] for row in read_csv("out/results.csv")} == {"int8"}


def test_compare_prints_the_table(run, leaves):
    table = run(
        "compare", leaves, "--models", "mixseg_n:depths=[1,1,2,1]", "--epochs", 1, "--size", 64
    )
    assert "GFLOPs" in table and "nothing (random weights)" in table


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("predict gone --out out", "does not exist"),
        ("predict . --out out --model mixsegt", "Did you mean mixseg_t"),
        ("predict . --out out --model runs/gone", "not a checkpoint folder"),
        ("predict . --out out --device tpu", "no device"),
        ("predict . --out out --runtime onnx", "The runtimes are"),
        ("predict . --out out --model gone.onnx", "No such file"),
        ("predict . --out out --dpi 0", "above 0"),
        ("predict . --out out --dpi 300 --pixels-per-mm 2", "not both"),
        ("predict . --out out --tile 5", "64 pixels or more"),
        ("predict . --out a.jpg", "is a file"),
        ("explain gone.jpg", "No such file"),
        ("explain a.jpg --class rust", "It has background, leaf, lesion"),
        ("explain a.jpg --layer encodr", "Did you mean encoder"),
        ("measure . --out out", "no annotations"),
        ("export --out m.pt", "must end in .onnx"),
        ("export --out m.onnx --size big", "384x512"),
        ("check .", "no annotations"),
        ("train --out out", "Give the folder"),
        ("train . --out out --recipe mixsg", "Did you mean mixseg"),
        ("train --out gone --resume", "no run to resume"),
        ("train . --out out --seed 99999999999999999999999", "The seed"),
        ("predict . --out out --model a.jpg", "Give the folder"),
        ("export --out a.jpg/m.onnx", "m.onnx: Not a directory"),
        ("eval gone", "not a folder"),
        ("models zzz", "No model matches"),
    ],
)
def test_a_mistake_gets_one_line(run, args, cause):
    save("a.jpg", photo(0))
    message = run(*args.split(), status=1)
    assert cause in message and message.count("\n") == 1


@pytest.mark.parametrize(
    ("arg", "cause"),
    [
        ("lom=no", "true or false"),
        ("lom=false", "--start-from none"),
        ("drop_path_rate=0,1", "cannot be built with"),
        ("widths=3", "cannot be built with"),
        ("num_classes=5", "sets num_classes itself"),
        ("features_only=true", "sets features_only itself"),
        ("in_chans=4", "as RGB"),
    ],
)
def test_a_wrong_model_argument_gets_one_line(run, leaves, arg, cause):
    message = run("train", leaves, "--out", "run", "--model", "mixseg_n", "--arg", arg, status=1)
    assert cause in message and message.count("\n") == 1


def test_measure_never_replaces_the_masks_that_it_reads(run, leaves):
    run("predict", leaves / "images", "--out", "out", "--size", 64)
    inputs = "--images", leaves / "images", "--masks", "out/masks"
    assert "would be lost" in run("measure", *inputs, "--out", "out", "--overwrite", status=1)
    assert len(list(Path("out/masks").glob("*.png"))) == 10


def test_a_first_write_that_fails_blocks_nothing(run, leaves):
    resource = pytest.importorskip("resource")
    command = "predict", leaves / "images", "--out", "out", "--size", 64
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        message = run(*command, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "out/masks: File too large" in message
    assert "10 of 10" in run(*command)


def test_help_does_not_load_torch():
    assert python("-c", "import sys, leafseg.cli; print('torch' in sys.modules)") == "False\n"
