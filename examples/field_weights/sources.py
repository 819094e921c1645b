"""The public photos, and which of them are kept out of all training."""

import argparse
import pickle
from pathlib import Path

import numpy as np
from PIL import Image

from leafseg import open_dataset
from leafseg.files import replacing

DIAGNOSES = ("healthy", "angular_leaf_spot", "bean_rust")


def arguments(description, **options):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds coffee/ and bean/")
    parser.add_argument("work", type=Path)
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def bean_photos(data, held_out=False):
    """The last sixth of each diagnosis is held out as a block: neighbours may share a plant."""
    photos = []
    for name in DIAGNOSES:
        paths = sorted((data / "bean" / name).glob("*.jpg"))
        cut = len(paths) * 5 // 6
        photos += paths[cut:] if held_out else paths[:cut]
    return photos


def coffee(data, held_out=False, size=588):
    """Photos and masks. Every tenth training photo is held out, and val is never read."""
    photos = open_dataset(
        images=data / "coffee/images/train",
        masks=data / "coffee/annotations/train",
        classes=data / "coffee/classes.yaml",
        size=size,
    )
    return [photos.resized(i) for i in range(len(photos)) if (i % 10 == 0) == held_out]


def beans(data, folder, diagnoses=DIAGNOSES):
    """The training photos that have a mask in a folder, each with that mask."""
    paths = [path for path in bean_photos(data) if path.parent.name in diagnoses]
    pairs = [(path, folder / f"{path.stem}.png") for path in paths]
    return [tuple(np.array(Image.open(p)) for p in pair) for pair in pairs if pair[1].exists()]


def cached(path, make):
    """What ``make`` returns, kept in the work folder so that a step can run again at once."""
    if not path.exists():
        with replacing(path) as temporary, temporary.open("wb") as file:
            pickle.dump(make(), file)
    with path.open("rb") as file:
        return pickle.load(file)
