"""Mangled text files and photos are read or refused, and never end in a traceback."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest
from helpers import blocks, photo, save

from leafseg import LeafsegError
from leafseg.data.photos import read_photo
from leafseg.data.survey import survey

ROUNDS = 150
MASKS = {"images/a.png": photo(0), "masks/a.png": blocks()}
YOLO = {
    "images/a.png": photo(0),
    "labels/a.txt": "0 0.1 0.1 0.9 0.1 0.9 0.9\n1 0.5 0.5 0.2 0.2\n",
    "data.yaml": "train: images\nval: [val]\nnames: {0: leaf, 1: rust}\n",
    "train.txt": "./images/a.png\n",
}
VOC = {
    "JPEGImages/a.png": photo(0),
    "SegmentationClass/a.png": blocks(),
    "labelmap.txt": "# label\nbackground:0,0,0::\nleaf:0,128,0::\nrust:128,0,0::\n",
    "ImageSets/Segmentation/train.txt": "a\n",
}
ROBOFLOW = {
    "a.png": photo(0),
    "a_mask.png": blocks(),
    "_classes.csv": "Pixel Value, Class\n0, background\n1, leaf\n2, rust\n",
}
CLASSES = 'soil: {value: 0, role: background}\nleaf: {value: [1, "#00b000"]}\nrust: {value: 2}\n'
PIECES = [
    *("", " ", "\n", "\r", "\0", "\t", ",", ":", ";", "#", '"', "'", "[", "]", "{", "}", "/", ".."),
    *(
        "-1",
        "255",
        "256",
        "1e999",
        "nan",
        "9" * 5000,
        "²",
        "٣",
        "&a",
        "*a",
        "? ",
        "!!set",
        "\ufeff",
    ),
    *("leaf", "names", "value", "role", "__ignore__", "{a: b}", "[[1]]", "x" * 140_000),
]


@pytest.mark.parametrize(
    ("files", "name"),
    [
        pytest.param(files, name, id=name)
        for files in (YOLO, VOC, ROBOFLOW, MASKS | {"classes.yaml": CLASSES})
        for name, content in files.items()
        if isinstance(content, str)
    ],
)
def test_text_files(files, name):
    for path, content in files.items():
        save(f"d/{path}", content)
    survey("d").require_usable()
    rng, outcomes = random.Random(0), Counter()
    for _ in range(ROUNDS):
        tokens = re.findall(r"[\w.]+|\W", files[name])
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randint(0, 1)] = [rng.choice(PIECES)]
        save(f"d/{name}", "".join(tokens))
        try:
            survey("d").require_usable()
            outcomes["read"] += 1
        except LeafsegError as error:
            outcomes["refused"] += bool(str(error))
    assert outcomes["read"] and outcomes.total() == ROUNDS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
def test_photos(suffix):
    path, rng, refused = save(f"a.{suffix}", photo(0)), random.Random(0), 0
    original = path.read_bytes()
    for _ in range(ROUNDS):
        data = bytearray(original)
        data[rng.randrange(200)] = rng.choice([0, 1, 128, 255])
        try:
            assert read_photo(save(path, bytes(data)), 32**2)[0].mode == "RGB"
        except LeafsegError as error:
            refused += Path(path).name in str(error)
    assert refused
