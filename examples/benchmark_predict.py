"""`leafseg predict` beside a plain script with Pillow and smp's U-Net: speed, start and memory.

    python examples/benchmark_predict.py WORK [--photos FOLDER] [--parts speed start many scan]

Needs Linux and the baselines extra. The photos, by default rendered ones, are resized to 2 and to
12 megapixels. The plain script writes masks and severities, and leafseg all its default outputs.
"""

import argparse
import csv
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from PIL import Image

from leafseg import Predictor, predict
from leafseg.data.inputs import find_photos
from leafseg.data.preprocessing import Preprocessing
from leafseg.data.render import render_leaf

SIZES = {"2 MP": (1632, 1224), "12 MP": (4032, 3024)}
COMMAND = ("-m", "leafseg", "predict")


@torch.inference_mode()
def plain_script(model, photos, out):
    """U-Net has no leaf weights and always answers "leaf": such masks are quickest to write."""
    out.mkdir()
    settings, rows = Preprocessing(), [("image", "severity_percent")]
    for path in sorted(photos.iterdir()):
        photo = Image.open(path).convert("RGB")
        small = photo.resize(settings.shape(photo.size[::-1])[::-1], Image.Resampling.BILINEAR)
        logits = model(settings.normalise(np.array(small))[None])
        logits = F.interpolate(logits, photo.size[::-1], mode="bilinear")
        mask = logits.argmax(1)[0].to(torch.uint8).numpy()
        Image.fromarray(mask).save(out / f"{path.stem}.png")
        rows.append((path.name, 100 * (mask == 2).sum() / max((mask > 0).sum(), 1)))
    with (out / "results.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_photos(sources, folder, size, count):
    """Grain stands in for the detail that enlarging lacks, so that files have a camera's size."""
    folder.mkdir(exist_ok=True)
    grain = np.random.default_rng(0).integers(0, 8, (size[1], size[0], 1), np.uint8)
    for i in range(count):
        if (path := folder / f"{i}.jpg").exists():
            continue
        if i < len(sources):
            pixels = np.asarray(sources[i].resize(size)).clip(0, 248) + grain
            Image.fromarray(pixels).save(path, quality=92)
        else:
            shutil.copyfile(folder / f"{i % len(sources)}.jpg", path)
    return folder


def process(*args):
    """The seconds and the peak GB of Python in a new process."""
    began = time.perf_counter()
    # Through a small process, as a child's peak starts at its parent's.
    helper = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-c", helper, sys.executable, *map(str, args)])
    return time.perf_counter() - began, int(peak) * 1024 / 1e9


def fresh(work):
    shutil.rmtree(work / "out", ignore_errors=True)
    return work / "out"


def speed(sources, work, rounds=3, ours=48, theirs=6):
    unet = smp.Unet("resnet18", encoder_weights=None, classes=3).eval()
    unet.segmentation_head[0].bias.data[1] = 1000
    predictor = Predictor(device="cpu")
    for name, size in SIZES.items():
        many, few = (write_photos(sources, work / f"{name} {n}", size, n) for n in (ours, theirs))
        rates = {"leafseg": [], "plain": []}
        for _ in range(rounds):
            out, began = fresh(work), time.perf_counter()
            predict(many, out, predictor)
            rates["leafseg"].append(ours / (time.perf_counter() - began))
            out, began = fresh(work), time.perf_counter()
            plain_script(unet, few, out)
            rates["plain"].append(theirs / (time.perf_counter() - began))
        a, b = map(statistics.median, rates.values())
        whole = process(*COMMAND, many, "--out", fresh(work))[0]
        print(f"{name}: {a:.1f} photos/s against {b:.2f}, {a / b:.1f} times; ", end="")
        print(f"the command takes {whole:.1f} s for {ours}", flush=True)


def start(sources, work, rounds=5):
    one = write_photos(sources, work / "one", SIZES["12 MP"], 1)
    jobs = {
        "import torch, timm": ("-c", "import torch, timm"),
        "predict, one photo": (*COMMAND, one, "--out", work / "out", "--overwrite"),
        "--help": ("-m", "leafseg", "--help"),
    }
    fresh(work)
    runs = [[process(*args)[0] for args in jobs.values()] for _ in range(rounds)]
    for name, seconds in zip(jobs, np.median(runs, 0), strict=True):
        print(f"{name}: {seconds:.2f} s", flush=True)


def many(sources, work):
    for count in (100, 10_000):
        folder = write_photos(sources, work / f"small {count}", (160, 120), count)
        seconds, peak = process(*COMMAND, folder, "--out", fresh(work), "--size", 128)
        print(f"{count} small photos at size 128: {seconds:.0f} s, {peak:.2f} GB", flush=True)


def scan(sources, work):
    """Twelve photos side by side."""
    sheet = Image.new("RGB", (16320, 12240))
    for i in range(12):
        sheet.paste(sources[i % len(sources)].resize((4080, 4080)), (i % 4 * 4080, i // 4 * 4080))
    sheet.save(work / "scan.jpg", quality=90)
    sheet.save(work / "scan.tif")
    del sheet
    for name, *options in (["scan.jpg"], ["scan.tif"], ["scan.tif", "--tile", 2048]):
        seconds, peak = process(*COMMAND, work / name, "--out", fresh(work), *options)
        print(f"200 MP {name} {options}: {seconds:.1f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, start, many, scan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if args.photos:
        pictures = [Image.open(p).convert("RGB") for p in find_photos(args.photos).paths[:12]]
    else:
        pictures = [Image.fromarray(render_leaf(seed, (768, 1024)).photo) for seed in range(12)]
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads of {os.cpu_count()} cores")
    for name in args.parts:
        parts[name](pictures, args.work)
