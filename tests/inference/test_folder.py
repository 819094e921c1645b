"""`predict` on folders: the outputs, and that nothing is lost or mixed."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from helpers import ByColour, blocks, painted, photo, read_csv, save, torchrun
from PIL import Image

from leafseg import Classes, Predictor, measure_labels, open_dataset, predict
from leafseg.errors import UsageError

SEVERITY = 100 * 128 / 1536


@pytest.fixture(scope="module")
def model():
    return Predictor(ByColour(), size=64)


def leaf(lesion=16):
    mask = blocks((64, 64))
    mask[16:24, 16:32] = 1
    mask[16:24, 16 : 16 + lesion] = 2
    return painted(mask)


def photos(*names):
    for i, name in enumerate(names):
        save(f"in/{name}", leaf(16 - i), format="PNG")
    return "in"


def contents(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file() and p.name != "lock"}


def column(name, table="out/results.csv"):
    return [row[name] for row in read_csv(table)]


def test_the_tables_and_pictures(model):
    photos("a.png")
    save("in/sub/blank.png", Image.new("RGB", (64, 64), "white"))
    save("in/torn.jpg", b"x")
    threads = torch.get_num_threads()
    summary = predict("in", "out", model, pixels_per_mm=2)
    assert summary.severities == {"a.png": SEVERITY, "sub/blank.png": None}
    assert summary.flags == {"no_leaf": 1} and torch.get_num_threads() == threads
    assert summary.errors == {
        "torn.jpg": "Cannot read torn.jpg: it is not a picture, or it is damaged."
    }
    results, leaves, lesions = (
        pandas.read_csv(f"out/{t}.csv") for t in ("results", "leaves", "lesions")
    )
    assert results.severity_percent.tolist() == pytest.approx(
        [SEVERITY, np.nan, np.nan], nan_ok=True
    )
    assert (leaves.leaf_area_mm2.tolist(), leaves.cut_by_frame.dtype) == ([384], bool)
    assert lesions[["image", "leaf", "area_mm2", "length_mm"]].values.tolist() == [
        ["a.png", 1, 32, 8]
    ]
    mask = Image.open("out/masks/a.png")
    assert mask.mode == "P" and (np.asarray(mask) == blocks((64, 64))).all()
    assert not any(bytes(Path.cwd()) in data for data in contents("out").values())


def test_overlays_are_at_viewing_size_and_carry_no_metadata(model):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "private"
    save("in/a.jpg", Image.fromarray(leaf()).resize((3001, 2001)), exif=exif, comment="private")
    for size, expected in ((1024, (682, 1024)), (None, (2001, 3001))):
        predict("in", "out", model, overlay_size=size, overwrite=True)
        assert Image.open("out/overlays/a.jpg").size == pytest.approx(expected, abs=1)
    assert Image.open("out/masks/a.png").size == (2001, 3001)
    assert not any(b"private" in data for data in contents("out").values())


def test_any_name_gets_its_own_files(model):
    names = ["a.jpg", "a.png", "A.PNG", "a.jpg.png", "a.png.png/a.jpg", 'b,"c"\n#?%.png', "叶.tif"]
    names += ["x" * 250 + ".png", "x" * 250 + ".jpg", os.fsdecode(b"\xe9.png"), "=1+1.jpg"]
    summary = predict(photos(*names), "out", model, labelme=True)
    assert [summary.severities[name] for name in names] == [100 * (16 - i) / 192 for i in range(11)]
    assert (
        len({name.lower() for name in column("mask")})
        == len(list(Path("out/masks").rglob("*.png"))) - 1
    )
    assert "'=1+1.jpg" in column("image") and 'b,"c"\n#?%.png' in column("image", "out/lesions.csv")
    assert Path("out/results.csv").read_bytes().count(b"\xef\xbb\xbf") == 1


def test_a_rerun_does_only_what_is_new_changed_or_missing(model):
    predict(photos("a.bmp", "b.bmp", "c.bmp", "d.bmp", "e.bmp"), "in/out", model, labelme=True)
    before = contents("in/out")
    assert predict("in", "in/out", model, labelme=True).reused == 5 and contents("in/out") == before
    stat = save("in/a.bmp", leaf(3)).stat()
    predict("in", "in/out", model)
    os.utime(save("in/a.bmp", leaf(6)), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    Path("in/b.bmp").unlink()
    Path("in/out/overlays/c.jpg").unlink()
    save("in/f.png", leaf())
    summary = predict("in", "in/out", model)
    assert summary.reused == 2 and summary.severities["a.bmp"] == 100 * 6 / 192
    assert [name[0] for name in column("image", "in/out/leaves.csv")] == list("acdef")
    assert sorted(path.stem for path in Path("in/out/overlays").glob("*.jpg")) == list("acdef")
    save("in/a.bmp", b"damaged since")
    assert (
        "a.bmp" in predict("in", "in/out", model).errors and not Path("in/out/masks/a.png").exists()
    )


def test_other_models_settings_and_photos_are_never_mixed_in(model):
    predict(photos("a.png", "b.png"), "out", model)
    before, changed = contents("out"), ByColour()
    changed.conv.bias.data[2] += 1e-3
    save("other/a.png", leaf(1))
    save("other/b.png", leaf(2))
    for source, predictor, options, cause in (
        ("in", Predictor(changed, size=64), {}, "weights"),
        ("in", Predictor(ByColour(), size=64, flips=True), {}, "flips False, not True"),
        ("in", model, {"pixels_per_mm": 3}, "pixels_per_mm"),
        ("other", model, {}, "other photos"),
        ("in/a.png", model, {}, "other photos"),
        ("out/previews", model, {"overwrite": True}, "would be lost"),
    ):
        with pytest.raises(UsageError, match=cause):
            predict(source, "out", predictor, **options)
        assert contents("out") == before
    assert predict(shutil.move("in", "moved"), "out", model).reused == 2
    assert predict("other/b.png", "out", model, overwrite=True).reused == 0
    assert column("image") == ["b.png"] and not Path("out/masks/a.png").exists()


@pytest.mark.parametrize("name", ["masks/a.png", "results.csv", "report.html", "labelme/a.json"])
def test_the_users_files_are_never_replaced(model, name):
    mine = save(f"out/{name}", b"mine")
    with pytest.raises(UsageError, match="Choose another"):
        predict(photos("a.png"), "out", model, labelme=True, overwrite=True)
    assert contents("out") == {mine: b"mine"}


def test_what_the_user_put_among_the_results_stays(model):
    predict(photos("a.png"), "out", model, labelme=True)
    document = json.loads(Path("out/labelme/a.json").read_text())
    del document["shapes"][1]
    corrected = save("out/labelme/a.json", document).read_bytes()
    save("out/results.csv", "with my treatments")
    mine = save("out/masks/b.png", b"mine")
    predict("in", "out", model, labelme=True, overwrite=True)
    assert Path("out/labelme/a.json").read_bytes() == corrected
    assert Path("out/results_edited_1.csv").read_text() == "with my treatments"
    assert measure_labels("out/labelme", "own").severities == {"a.png": 0}
    with pytest.raises(UsageError, match="Move it away"):
        predict(photos("a.png", "b.png"), "out", model)
    assert mine.read_bytes() == b"mine"


def test_results_beside_the_photos_are_not_read_as_photos_or_labels(model):
    predict(photos("a.png", "b.png"), "in", model, labelme=True)
    assert list(predict(".", "again", model).severities) == ["in/a.png", "in/b.png"]
    assert len(open_dataset("in")) == 2
    shutil.copytree("in/labelme", "data/batch/one")
    shutil.copytree("in", "data/uncorrected")
    assert [r.name for r in open_dataset("data").records] == ["batch/one/a.png", "batch/one/b.png"]


def test_measure_labels_gives_the_true_figures(leaves):
    summary = measure_labels(leaves, "out")
    mask = np.asarray(Image.open(leaves / "masks/leaf_3.png"))
    assert summary.severities["images/leaf_3.jpg"] == 100 * (mask == 2).sum() / (mask > 0).sum()
    assert "Measured from labels" in Path("out/report.html").read_text("utf-8")


def test_measure_labels_says_what_it_mended_and_shows_no_paths():
    photos("a.png", "b.png")
    stray = painted(blocks((64, 64)))
    stray[8, 8:11] = 130, 195, 130
    save("truth/a.png", stray)
    save("truth/b.png", painted(blocks()))
    classes = {"background": "#ffffff", "leaf": "#289628", "lesion": "#aa2828"}
    classes = {name: {"value": value} for name, value in classes.items()}
    summary = measure_labels(None, "out", images="in", masks="truth", classes=classes)
    assert "3 stray" in summary.notes["a.png"] and list(summary.errors) == ["b.png"]
    assert not any(bytes(Path.cwd()) in data for data in contents("out").values())


def test_deleted_labelme_files_stay_deleted_and_unchanged_ones_are_named(model):
    predict(photos("a.png", "b.png", "c.png"), "out", model, labelme=True)
    Path("out/labelme/b.json").unlink()
    document = json.loads(Path("out/labelme/a.json").read_text())
    embedded = base64.b64encode(Path("in/a.png").read_bytes()).decode()
    save("out/labelme/a.json", document | {"imageData": embedded})
    assert predict("in", "out", model, labelme=True).reused == 3
    summary = measure_labels("out/labelme", "own")
    assert list(summary.severities) == ["a.png", "c.png"] and list(summary.notes) == ["c.png"]
    other = ByColour()
    other.classes = Classes.of({"background": None, "leaf": None, "rust": "lesion"})
    predict("in", "out", Predictor(other, size=64), labelme=True, overwrite=True)
    assert open_dataset("out/labelme").classes.names[2:] == ["lesion", "rust"]


def test_only_true_masks_and_raw_twins_are_left_out(model):
    for name in ("WT/1.tif", "GT/1.tif", ".5 mM/2.png", "images/a.jpg", "b.gif"):
        save(f"in/{name}", photo(0))
    save("in/masks/a.jpg", Image.fromarray(leaf()).resize((640, 640), Image.Resampling.NEAREST))
    for name in ("images/a.CR2", "c.dng", "notes.txt"):
        save(f"in/{name}", photo(0), format="TIFF")
    for inputs in ("in", sorted(Path("in").iterdir())):
        summary = predict(inputs, "out", model)
        assert len(summary.severities) == 5 and "RAW" in summary.errors.pop("c.dng")
        assert not summary.errors and "masks/a.jpg" not in summary.severities


def test_next_weeks_photos_under_the_same_names_do_not_replace_the_results(model):
    names = ["a.png", "b.png", "c.png", "d.png"]
    predict(photos(*names), "out", model)
    with pytest.raises(UsageError, match="other photos"):
        predict(photos(*names[::-1]), "out", model)


def test_a_killed_run_continues_and_torchrun_gives_the_same_table(leaves):
    for copy in range(8):
        shutil.copytree(leaves / "images", f"in/{copy}")
    command = ["-m", "leafseg", "predict", "in", "--size", "192", "--device", "cpu", "--out"]
    predictor = Predictor(size=192, device="cpu")
    with subprocess.Popen([sys.executable, *command, "out"]) as process:
        while not (Path("out/results.csv").exists() and len(column("image")) > 3):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(UsageError, match="Another run"):
            predict("in", "out", predictor)
        process.kill()
    with Path("out/.leafseg-results/0.jsonl").open("a") as journal:
        journal.write('{"name": "7/leaf_9.jpg", "dig')
    assert 3 < predict("in", "out", predictor).reused < 80
    printed = torchrun(*command, "two")
    assert printed.count("Measured 80 of 80") == 1 and Path("two/.leafseg-results/1.jsonl").exists()
    one, two = (pandas.read_csv(f"{out}/results.csv") for out in ("out", "two"))
    assert one.image.tolist() == two.image.tolist()
    assert np.allclose(one.severity_percent, two.severity_percent, atol=0.1, equal_nan=True)
