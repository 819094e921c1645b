"""YOLO segmentation: a text file of polygons for each photo, and ``data.yaml``."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from leafseg.data.formats.base import Found, PhotoIndex, Sample, folders, register_format, split_of
from leafseg.data.formats.shapes import Patch, Shapes, box_patch, polygon_patch
from leafseg.data.photos import Shape
from leafseg.data.walking import fold
from leafseg.errors import DataError
from leafseg.files import read_text


@dataclass(frozen=True)
class YoloFile(Shapes):
    path: Path
    names: dict[int, str]
    #: A photo without a file has no objects.
    exists: bool = True

    def rows(self) -> Iterator[tuple[int, np.ndarray]]:
        text = read_text(self.path) if self.exists else ""
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip():
                continue
            where = f"{self.path}, line {number},"
            try:
                label, *values = map(float, line.split())
            except ValueError as error:
                raise DataError(f"{where} is not a row of numbers: {error}.") from error
            if len(values) < 4 or len(values) % 2 or not label.is_integer():
                raise DataError(f"{where} is not a class number followed by x y pairs.")
            if not all(-0.5 <= value <= 1.5 for value in values):
                raise DataError(f"{where} has coordinates that do not run from 0 to 1.")
            yield int(label), np.reshape(values, (-1, 2))

    def patches(self, shape: Shape) -> Iterator[Patch]:
        for label, points in self.rows():
            if label not in self.names:
                raise DataError(f"{self.path} has class {label}, which data.yaml does not name.")
            points = points * shape[::-1]
            if len(points) == 2:  # a detection row: the centre and the size of a box
                (left, top), (width, height) = points[0] - points[1] / 2, points[1]
                yield box_patch(left, top, width, height, shape)
            else:
                yield polygon_patch(self.names[label], points, shape)


@register_format("yolo", "YOLO", order=80)
def read(root: Path, files: list[Path]) -> Found | None:
    index = PhotoIndex(root, files)
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    labelled = {_key(path, root): path for path in texts}
    pairs = {photo: labelled.pop(_key(photo, root), None) for photo in index.photos}
    if not any(pairs.values()):
        return None
    found = Found("YOLO")
    settings = _settings(files)
    names = _names(settings, texts)
    if not names:  # nothing names the classes, so the numbers in the rows do
        for path in filter(None, pairs.values()):
            try:
                names |= {label: f"class_{label}" for label, _ in YoloFile(path, {}).rows()}
            except DataError:
                continue  # reported when the file is drawn
    listed = _listed_splits(texts, index)
    stated = _stated_folders(settings, root, {photo.parent for photo in pairs})
    splits = {
        photo: listed.get(photo) or split_of(folders(photo, root)) or stated.get(photo.parent)
        for photo in pairs
    }
    labelled_folders = {photo.parent for photo, text in pairs.items() if text}
    labelled_splits = {splits[photo] for photo, text in pairs.items() if text}
    for photo, text in pairs.items():
        # A missing file means no objects, but not for masks and plots that lie about, nor for a
        # test split that came without labels.
        among = photo.parent in labelled_folders or "images" in map(fold, folders(photo, root))
        if not among or (splits[photo] == "test" and "test" not in labelled_splits):
            found.leave_out([photo], "YOLO labels")
            continue
        annotation = YoloFile(text or photo.with_suffix(".txt"), names, text is not None)
        found.samples.append(Sample(photo, annotation, splits[photo]))
    strays = [p for p in labelled.values() if "labels" in map(fold, folders(p, root))]
    found.leave_out((path for path in strays if fold(path.name) != "classes.txt"), "photo")
    found.labels = [names[label] for label in sorted(names)]
    return found


def _key(path: Path, root: Path) -> tuple[str, ...]:
    """Equal for ``images/train/a.jpg`` and ``labels/train/a.txt``."""
    parts = map(fold, (*folders(path, root), path.stem))
    return tuple(part for part in parts if part not in ("images", "labels"))


def _settings(files: list[Path]) -> dict[str, Any]:
    for path in files:
        if path.suffix.lower() in (".yaml", ".yml") and fold(path.stem) != "classes":
            try:
                data = yaml.load(path.read_bytes(), yaml.BaseLoader)
            except (yaml.YAMLError, RecursionError) as error:
                raise DataError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
            if isinstance(data, dict) and "names" in data:
                return {**data, "file": path}
    return {}


def _names(settings: dict[str, Any], texts: list[Path]) -> dict[int, str]:
    if not settings:
        lists = [path for path in texts if fold(path.name) == "classes.txt"]
        lines = read_text(lists[0]).splitlines() if lists else []
        return dict(enumerate(line.strip() for line in lines if line.strip()))
    names = settings["names"]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(name, str) and name.strip()
        for key, name in names.items()
    ):
        raise DataError(f"In {settings['file']}, names must list the classes, or number them.")
    return {int(key): name for key, name in names.items()}


def _stated_folders(settings: dict[str, Any], root: Path, present: set[Path]) -> dict[Path, str]:
    """Splits given as folders in ``data.yaml``. As paths are often stale, their ends match."""
    places = {
        folder: "/".join(("", *map(fold, folder.relative_to(root).parts), "")) for folder in present
    }
    claims: dict[Path, set[str]] = defaultdict(set)
    for split in ("train", "val", "test"):
        value = settings.get(split) or []
        for path in value if isinstance(value, list) else [value]:
            parts = fold(str(path)).replace("\\", "/").strip("/").split("/")
            for start in range(len(parts)):
                end = "/".join(("", *parts[start:], ""))
                if inside := [folder for folder, place in places.items() if end in place]:
                    # Not a bare "images" that is all that is left of another split's path.
                    for folder in inside if end != "/images/" or len(parts) == 1 else ():
                        claims[folder].add(split)
                    break
    return {folder: splits.pop() for folder, splits in claims.items() if len(splits) == 1}


def _listed_splits(texts: list[Path], index: PhotoIndex) -> dict[Path | None, str]:
    """Splits given as ``train.txt`` and ``val.txt``, with a photo's path on each line."""
    lists = {path: split_of([path.stem]) for path in texts if path.parent == index.root}
    return {
        index.find(line.strip(), path): split
        for path, split in lists.items()
        if split and not index.has(path.stem)
        for line in read_text(path).splitlines()
    }
