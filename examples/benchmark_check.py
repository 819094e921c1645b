"""Time and peak memory of `leafseg check` and `leafseg train` as a data set grows.

    python examples/benchmark_check.py WORK [--photos 2000 20000]

The photos are smooth noise of 512 x 512 pixels. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def grow(folder: Path, count: int) -> None:
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for i in range(count):
        if not (folder / f"masks/{i}.png").exists():
            cells = np.random.default_rng(i).integers(0, 256, (12, 12, 3), np.uint8)
            photo = cv2.resize(cells, (512, 512))
            Image.fromarray(photo).save(folder / f"images/{i}.jpg")
            Image.fromarray(photo[..., 0] // 100).save(folder / f"masks/{i}.png", compress_level=1)
    (folder / "classes.yaml").write_text(
        "background: {value: 0}\nleaf: {value: 1}\nlesion: {value: 2}"
    )


def measure(*args: object) -> str:
    tick = time.perf_counter()
    command = [sys.executable, "-m", "leafseg", *map(str, args)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return f"{time.perf_counter() - tick:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--minutes", type=float, default=3)
    args = parser.parse_args()

    data = args.work / "data"
    for count in sorted(args.photos):
        grow(data, count)
        print(f"check, {count} photos:", measure("check", data, "--json"), flush=True)
    options = "--out", args.work / "run", "--overwrite", "--minutes", args.minutes
    print(f"train, {count} photos:", measure("train", data, *options))


if __name__ == "__main__":
    main()
