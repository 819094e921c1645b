"""Masks as Labelme files, so that users correct outlines instead of drawing them."""

import json
import math
import shutil
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags

from leafseg.classes import Class, Classes, name_key
from leafseg.data.formats.labelme import is_sealed, sealed
from leafseg.data.photos import open_picture, read_photo
from leafseg.errors import DataError
from leafseg.files import read_json, replacing, write_text

_HOLE = "_background_"
_COPIED = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png"}
#: The files of one photo.
SUFFIXES = (".jpg", ".png", ".json")


def is_corrected(path: Path) -> bool:
    """Whether a Labelme file is there, and is not as `write_labelme` left it."""
    try:
        return path.exists() and not is_sealed(read_json(path))
    except DataError:
        return True


def write_classes(path: Path, classes: Classes) -> None:
    """The ``classes.yaml`` beside the files. Corrected ones may still use its earlier classes."""
    earlier = Classes.of(path) if path.exists() and any(path.parent.rglob("*.json")) else ()
    known = {name_key(label) for entry in earlier for label in (entry.name, *entry.values)}
    if new := [Class(c.name, c.role) for c in classes if name_key(c.name) not in known]:
        write_text(path, Classes((*earlier, *new)).to_yaml())


def write_labelme(stem: str, photo: Path, mask: np.ndarray, classes: Classes) -> None:
    """Write ``stem.json`` beside a copy of the photo, unless a corrected one is there."""
    path = Path(f"{stem}.json")
    if is_corrected(path):
        return
    document = {
        "version": "5.0.0",
        "flags": {"model-labelled": True},
        "shapes": [
            {
                "label": name,
                "points": points,
                "group_id": None,
                "shape_type": "polygon",
                "flags": {},
            }
            for name, points in polygons(mask, classes)
        ],
        "imagePath": _copy_photo(photo, stem).name,
        "imageData": None,
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
    }
    write_text(path, json.dumps(sealed(document)))


def _copy_photo(photo: Path, stem: str) -> Path:
    """As it is where any tool shows it as leafseg saw it, and else upright and in RGB."""
    with open_picture(photo) as image:
        plain = image.mode in ("RGB", "L") and not image.has_transparency_data
        plain = plain and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        suffix = _COPIED.get(image.format or "") if plain else None
        lossy = image.format in ("JPEG", "MPO", "HEIF")
    del image  # looking for a PNG's orientation decodes it
    target = Path(stem + (suffix or (".jpg" if lossy else ".png")))
    with replacing(target) as temporary:
        if suffix:
            shutil.copyfile(photo, temporary)
        else:
            read_photo(photo)[0].save(temporary, quality=95, subsampling=0, compress_level=1)
    return target


def polygons(mask: np.ndarray, classes: Classes) -> list[tuple[str, list[list[float]]]]:
    """Leaves, each around its lesions too, and then the other classes."""
    # What nobody draws is the background or, where there is none, the first class.
    rest = classes.ids("background") or [0]
    blade, found = classes.ids("leaf")[:1], []
    tolerance = max(0.7, math.sqrt(mask.size) / 1500)
    for i in sorted(set(range(len(classes))) - set(rest), key=lambda i: ([i] != blade, i)):
        table = np.zeros(256, np.uint8)
        table[[i, *(classes.ids("lesion") if [i] == blade else [])]] = 1
        contours, tree = cv2.findContours(
            cv2.LUT(mask, table), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        parents: list[int] = tree[0, :, 3].tolist() if contours else []
        if [i] == blade and classes.ids("background"):
            # A background shape cuts what was drawn before it, so larger shapes come first.
            for n in sorted(range(len(contours)), key=lambda n: -cv2.contourArea(contours[n])):
                label = classes[i].name if parents[n] < 0 else _HOLE
                rings = [contours[n]] if parents[n] < 0 else _inside(contours[n])
                found += [(label, _joined(_simplified(ring, tolerance))) for ring in rings]
            continue
        outlines: dict[int, list[np.ndarray]] = {}
        for n, (contour, parent) in enumerate(zip(contours, parents, strict=True)):
            rings = outlines.setdefault(n if parent < 0 else parent, [])
            rings.insert(0 if parent < 0 else len(rings), _simplified(contour, tolerance))
        found += [(classes[i].name, _joined(*rings)) for rings in outlines.values()]
    return found


def _inside(hole: np.ndarray) -> list[np.ndarray]:
    """OpenCV traces a hole on the tissue around it. These run on the hole's own pixels."""
    left, top, width, height = cv2.boundingRect(hole)
    pixels = np.zeros((height, width), np.uint8)
    for value, thickness in ((1, cv2.FILLED), (0, 1)):
        cv2.drawContours(pixels, [hole], 0, value, thickness, offset=(-left, -top))
    options = cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    return list(cv2.findContours(pixels, *options, offset=(left, top))[0])


def _simplified(contour: np.ndarray, tolerance: float) -> np.ndarray:
    """Few enough points to drag. The smaller the shape, the closer they keep to it."""
    allowed = min(tolerance, 0.02 * math.sqrt(cv2.contourArea(contour)))
    return cv2.approxPolyDP(contour, allowed, True)[:, 0]


def _joined(outer: np.ndarray, *holes: np.ndarray) -> list[list[float]]:
    """One polygon. It reaches each hole by an upright cut, as Pillow leaves gaps along others."""
    ring = outer
    for hole in sorted(holes, key=lambda hole: hole[:, 1].min()):
        hole = np.roll(hole, -hole[:, 1].argmin(), 0)
        (x, y), (x0, y0), (x1, y1) = hole[0], ring.T, np.roll(ring, -1, 0).T
        # The nearest edge above the hole's top. Simplifying may have left it a little below.
        crossing = y0 + (y1 - y0) * (x - x0) / np.where(x0 == x1, 1, x1 - x0)
        missed = np.maximum((x0 - x) * (x1 - x), 0)
        edge = np.lexsort((abs(y - crossing), crossing > y + 1, missed))[0]
        foot = [[x, round(crossing[edge])]] if not missed[edge] else ring[edge : edge + 1]
        ring = np.concatenate([ring[: edge + 1], foot, hole, hole[:1], foot, ring[edge + 1 :]])
    points = ring.tolist()
    x, y = points[-1]
    return points + [[x + 0.25, y], [x, y + 0.25]] * (len(points) < 3)  # Labelme needs three
