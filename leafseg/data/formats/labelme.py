"""Labelme: one JSON file for each photo."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from leafseg.classes import name_key, plain_role
from leafseg.data.formats.base import Found, PhotoIndex, Sample, folders, register_format, split_of
from leafseg.data.formats.shapes import Patch, Shapes, as_points, bounds
from leafseg.data.photos import Shape, open_picture
from leafseg.errors import DataError
from leafseg.files import read_json

LINE_WIDTH, POINT_RADIUS = 10, 5
_SEAL = "leafseg_seal"


def sealed(document: dict[str, Any]) -> dict[str, Any]:
    """With a hash of the rest, which tells whether anyone has changed a prediction."""
    rest = {key: value for key, value in document.items() if key != _SEAL}
    return rest | {
        _SEAL: hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]
    }


def is_sealed(document: Any) -> bool:
    stated = isinstance(document, dict) and document.get(_SEAL)
    return bool(stated) and stated == sealed(document)[_SEAL]


@dataclass(frozen=True)
class LabelmeFile(Shapes):
    path: Path
    embeds_photo: bool
    unchecked: bool = False

    def embedded_photo(self) -> bytes | None:
        if not self.embeds_photo:
            return None
        try:
            return base64.b64decode(read_json(self.path)["imageData"])
        except (ValueError, TypeError) as error:
            raise DataError(f"The imageData of {self.path} is damaged.") from error

    def patches(self, shape: Shape) -> Iterator[Patch]:
        data = read_json(self.path)
        if data.get("imageHeight") and data.get("imageWidth"):
            self.check_size((int(data["imageHeight"]), int(data["imageWidth"])), shape)
        return (_patch(item, shape) for item in data["shapes"] if item["points"])


def _patch(item: dict[str, Any], shape: Shape) -> Patch:
    label, kind = str(item["label"]), item.get("shape_type") or "polygon"
    points = as_points(item["points"], shape)
    if kind == "mask":
        with open_picture(base64.b64decode(item["mask"])) as image:
            left, top = points.min(0).astype(int)
            return Patch(label, top, left, np.asarray(image.convert("L")) > 0)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        points = np.array([points[0] - radius, points[0] + radius])
    corner, size = bounds(points, shape, LINE_WIDTH)
    points = points - corner
    canvas = Image.new("1", tuple(size))
    pen, box = ImageDraw.Draw(canvas), [*points.min(0), *points.max(0)]
    # Outline and fill are both drawn, so a 10 x 10 square covers 121 pixels.
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon([*points.ravel(), *points[0]], outline=1, fill=1)
    elif kind == "rectangle":
        pen.rectangle(box, outline=1, fill=1)
    elif kind == "circle":
        pen.ellipse(box, outline=1, fill=1)
    elif kind in ("line", "linestrip"):
        pen.line(points.ravel().tolist(), fill=1, width=LINE_WIDTH)
    elif kind in ("point", "points"):
        for point in points:
            pen.ellipse([*(point - POINT_RADIUS), *(point + POINT_RADIUS)], outline=1, fill=1)
    else:
        raise ValueError(f"the shape type {kind!r} is not known")
    return Patch(label, corner[1], corner[0], np.array(canvas))


@register_format("labelme", "Labelme", order=10)
def read(root: Path, files: list[Path]) -> Found | None:
    found, index = Found("Labelme"), PhotoIndex(root, files)
    labels: Counter[str] = Counter()
    used: dict[Path, Path] = {}
    for path in (path for path in files if path.suffix.lower() == ".json"):
        data = None
        try:
            data = read_json(path)
            if not isinstance(data, dict) or "shapes" not in data:
                continue
            own = [_label(item, path) for item in _as_list(data["shapes"], path)]
            # Renaming a photo and its JSON leaves the old name inside, so the file's own is first.
            stated = Path(str(data.get("imagePath") or "").replace("\\", "/"))
            renamed = stated.parent / (path.stem + stated.suffix)
            photo = index.find(str(renamed), path) or index.find(str(stated), path)
            embedded = bool(data.get("imageData"))
            if photo is None and not embedded:
                found.leave_out([path], "photo")
                continue
            if photo in used and not embedded:
                raise DataError(f"{used[photo]} and {path} both label {photo}.")
        except DataError as error:
            if data is not None or index.has(path.stem):
                found.fail(error)
            continue
        labels.update(own)
        split = split_of([*folders(photo or path, root), *folders(path, root)])
        source = path if embedded or not photo else photo
        original = None if photo in used else photo
        annotation = LabelmeFile(path, embedded, is_sealed(data))
        found.samples.append(Sample(source, annotation, split, original))
        if photo:
            used[photo] = path
    if not found.samples and not found.problems:
        return None
    found.leave_out((photo for photo in index.photos if photo not in used), "Labelme file")
    # The leaf, then by name. Of two spellings of one name, the commoner is kept.
    found.labels = sorted(
        labels, key=lambda label: (plain_role(label) != "leaf", name_key(label), -labels[label])
    )
    return found


def _as_list(shapes: Any, path: Path) -> list[Any]:
    if not isinstance(shapes, list):
        raise DataError(f"The shapes of {path} are not a list.")
    return shapes


def _label(item: Any, path: Path) -> str:
    label = item.get("label") if isinstance(item, dict) else None
    if not isinstance(label, (str, int)) or not str(label).strip():
        raise DataError(f"{path} has a shape with no label.")
    return str(label)
