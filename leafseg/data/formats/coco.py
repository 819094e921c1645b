"""COCO: polygons and run-length masks, in one JSON file for each split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pycocotools import mask as coco

from leafseg.data.formats.base import (
    Found,
    PhotoIndex,
    Sample,
    folders,
    register_format,
    split_of,
    words,
)
from leafseg.data.formats.shapes import Patch, Shapes, box_patch, decode_rle, polygon_patch
from leafseg.data.photos import Shape
from leafseg.errors import DataError
from leafseg.files import read_json


@dataclass(frozen=True)
class CocoImage(Shapes):
    path: Path
    name: str
    size: Shape | None
    #: Each object's label, ``segmentation`` and ``bbox``.
    objects: list[tuple[str, Any, Any]]

    @property
    def title(self) -> str:
        return f"{self.path} ({self.name})"

    def patches(self, shape: Shape) -> Iterator[Patch]:
        self.check_size(self.size or shape, shape)
        for label, outline, box in self.objects:
            if not outline:
                left, top, width, height = box
                yield box_patch(left, top, width, height, shape)
            elif isinstance(outline, dict):
                yield self._run_length_patch(label, outline, shape)
            else:
                polygons = outline if isinstance(outline[0], list) else [outline]
                yield from (polygon_patch(label, polygon, shape) for polygon in polygons)

    def _run_length_patch(self, label: str, outline: dict[str, Any], shape: Shape) -> Patch:
        self.check_size(tuple(outline["size"]), shape)
        counts = outline["counts"]
        counts = _unpack(counts) if isinstance(counts, str) else counts
        # pycocotools does not check this, and would leave the rest of the mask as stray memory.
        if sum(counts) != shape[0] * shape[1] or min(counts) < 0:
            raise ValueError("its run lengths do not add up to the photo's size")
        outline = coco.frPyObjects({"size": list(shape), "counts": counts}, *shape)
        left, top, width, height = coco.toBbox(outline).astype(int)
        pixels = decode_rle(outline)[top : top + height, left : left + width]
        return Patch(label, top, left, pixels.copy())


def _unpack(text: str) -> list[int]:
    """Run lengths from their string: signed numbers in five-bit digits, most as differences."""
    counts: list[int] = []
    value = shift = 0
    for digit in (ord(character) - 48 for character in text):
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            value -= bool(digit & 16) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
        elif shift > 35:
            raise ValueError("a run length is too long")
    return counts


@register_format("coco", "COCO", order=20)
def read(root: Path, files: list[Path]) -> Found | None:
    found, index = Found("COCO"), PhotoIndex(root, files)
    labels: dict[str, None] = {}
    for path in (path for path in files if path.suffix.lower() == ".json"):
        try:
            data = read_json(path)
        except DataError as error:
            if {"coco", "instances", "annotations", "train", "val", "test"} & {*words(path.stem)}:
                found.fail(error)
            continue
        if isinstance(data, dict) and {"images", "annotations", "categories"} <= data.keys():
            try:
                labels |= dict.fromkeys(_add(found, data, path, index))
            except DataError as error:
                found.fail(error)
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
                reason = f"it lacks {error}" if isinstance(error, KeyError) else error
                found.fail(f"{path} is not valid COCO: {reason}.")
    if not found.samples and not found.problems:
        return None
    used: dict[Path, Sample] = {}
    for sample in found.samples:
        if (first := used.setdefault(sample.path, sample)) is not sample:
            found.fail(f"{sample.path} is in {first.annotation.path} and {sample.annotation.path}.")
    found.leave_out((photo for photo in index.photos if photo not in used), "COCO entry")
    found.labels = list(labels)
    return found


def _add(found: Found, data: dict[str, Any], path: Path, index: PhotoIndex) -> list[str]:
    """Add a file's photos, and return its labels."""
    names = {category["id"]: str(category["name"]) for category in data["categories"]}
    if any(category["name"] is None for category in data["categories"]):
        raise ValueError("a category has no name")
    objects: dict[Any, list[tuple[str, Any, Any]]] = defaultdict(list)
    for item in data["annotations"]:
        if item["category_id"] not in names:
            raise ValueError(f"category {item['category_id']} is used but not listed")
        label = names[item["category_id"]]
        objects[item["image_id"]].append((label, item.get("segmentation"), item.get("bbox")))
    if orphans := objects.keys() - {image["id"] for image in data["images"]}:
        raise ValueError(f"image {orphans.pop()!r} has annotations but is not listed")
    for image in data["images"]:
        name = image["file_name"]
        if (photo := index.find(name, path)) is None:
            found.leave_out([f"{path} ({name})"], "photo")
            continue
        size = (int(image["height"]), int(image["width"])) if image.get("height") else None
        place = [*folders(photo, index.root), *folders(path, index.root), path.stem]
        annotation = CocoImage(path, name, size, objects[image["id"]])
        found.samples.append(Sample(photo, annotation, split_of(place)))
    # Roboflow lists the project as a category, the parent of the real ones.
    used = {item["category_id"] for item in data["annotations"]}
    parents = {
        c.get("supercategory") for c in data["categories"] if c["name"] != c.get("supercategory")
    }
    return [names[i] for i in sorted(names) if i in used or names[i] not in parents]
