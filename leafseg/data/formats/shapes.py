"""Named shapes to class ids, whatever order they were drawn in."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations
from typing import Any

import numpy as np
from pycocotools import mask as coco

from leafseg.classes import IGNORE, IGNORE_NAME, Class, Classes, name_key, plain_role
from leafseg.data.formats.base import Annotation, Problem, UnknownValue
from leafseg.data.photos import Shape
from leafseg.errors import DataError

# Tissue lies on the leaf, so it is painted later. A class with no role yet is most often a disease.
_LAYERS = {"leaf": 0, "other": 0, None: 1, "lesion": 2}
_IGNORE_LAYER = 3
_BOX = "\0box"  # a label that no tool writes


@dataclass(frozen=True)
class Patch:
    """The pixels of one shape: a boolean crop, and where its corner lies in the photo."""

    label: str
    top: int
    left: int
    pixels: np.ndarray


class Shapes(Annotation):
    """An annotation made of labelled shapes."""

    def patches(self, shape: Shape) -> Iterable[Patch]:
        raise NotImplementedError

    def draw(self, shape: Shape, classes: Classes) -> tuple[np.ndarray, list[Problem]]:
        try:
            patches = list(self.patches(shape))
        except DataError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(f"{self.title} has a shape that cannot be read: {reason}.") from error
        boxes = sum(patch.label == _BOX for patch in patches)
        message = f"{self.title} has {boxes} box(es) with no outline, whose pixels are ignored."
        return paint(patches, shape, classes, self.title), [Problem("box", message)] * (boxes > 0)


def paint(patches: Sequence[Patch], shape: Shape, classes: Classes, title: str) -> np.ndarray:
    """Lesions go over leaves and, within a layer, small shapes over large ones.

    A background shape cuts a hole in what was drawn before it.
    """
    known = _ids_by_label(classes)
    if unknown := [patch.label for patch in patches if name_key(patch.label) not in known]:
        raise UnknownValue(
            f"{title} has the label {unknown[0]!r}, which fits no class. "
            "Add it to classes.yaml, with its role."
        )
    ids = [known[name_key(patch.label)] for patch in patches]
    layers = [_IGNORE_LAYER if i == IGNORE else _LAYERS.get(classes[i].role, -1) for i in ids]
    order = sorted(range(len(ids)), key=lambda n: (layers[n], -patches[n].pixels.sum(), ids[n]))
    heights = np.argsort(order) + 1
    top_shape = np.zeros(shape, np.min_scalar_type(len(ids)))
    for patch, layer, height in zip(patches, layers, heights.tolist(), strict=True):
        pixels = patch.pixels[max(-patch.top, 0) :, max(-patch.left, 0) :]
        area = top_shape[max(patch.top, 0) :, max(patch.left, 0) :][
            : len(pixels), : pixels.shape[1]
        ]
        pixels = pixels[: len(area), : area.shape[1]]
        area[pixels if layer < 0 else pixels & (area < height)] = 0 if layer < 0 else height
    ground = next(iter(classes.ids("background")), 0)
    return np.array([ground, *(ids[n] for n in order)], np.uint8)[top_shape]


def _ids_by_label(classes: Classes) -> dict[str, int]:
    known = {name_key(label): IGNORE for label in (IGNORE_NAME, _BOX, *classes.ignored)}
    known |= zip(["background"], classes.ids("background"), strict=False)
    known |= {name_key(entry.name): i for i, entry in enumerate(classes)}
    return known | {name_key(v): i for i, entry in enumerate(classes) for v in entry.values}


def as_points(coordinates: Any, shape: Shape) -> np.ndarray:
    """(n, 2) x and y. They may overhang the photo, but not by so far that drawing never ends."""
    points = np.array(coordinates, float).reshape(-1, 2)
    if not (abs(points) <= 10 * max(shape) + 1000).all():
        raise ValueError("a point lies far outside the photo")
    return points


def bounds(points: np.ndarray, shape: Shape, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The x, y corner and the size of a box around points, inside the photo."""
    low = np.floor(points.min(0) - margin).clip(0, np.array(shape[::-1]) - 1).astype(int)
    high = np.ceil(points.max(0) + margin).clip(low + 1, shape[::-1]).astype(int)
    return low, high - low


def polygon_patch(label: str, coordinates: Any, shape: Shape) -> Patch:
    """The pixels whose centres lie inside a polygon, as COCO draws it."""
    points = as_points(coordinates, shape)
    if len(points) < 3:  # no area, and pycocotools would take four numbers for a box
        return Patch(label, 0, 0, np.zeros((0, 0), bool))
    corner, (width, height) = bounds(points, shape, 2)
    encoded = coco.frPyObjects([(points - corner).ravel().tolist()], height, width)[0]
    return Patch(label, corner[1], corner[0], decode_rle(encoded))


def box_patch(left: float, top: float, width: float, height: float, shape: Shape) -> Patch:
    """An object with no outline. Which of its pixels belong to it is not known, so none count."""
    right, bottom = left + width, top + height
    return polygon_patch(_BOX, [left, top, right, top, right, bottom, left, bottom], shape)


def decode_rle(encoded: Any) -> np.ndarray:
    return coco.decode(encoded).astype(bool)


def classes_for_labels(labels: Sequence[str], stated: Classes | None) -> Classes:
    """The user's classes or, without them, one for each label. Unlabelled pixels need one too."""
    background = Class("background", "background")
    if stated is not None:
        drawn = {_ids_by_label(stated).get(name_key(label)) for label in labels}
        # A first class that nobody drew is the rest, as the leaf is in a macro photo.
        if stated.ids("background") or (0 not in drawn and stated[0].role == "leaf"):
            return stated
        return Classes((*stated, background), stated.ignored)
    if not (entries := _unknown(labels, {name_key(IGNORE_NAME)})):
        raise DataError("The annotations have no shapes at all.")
    return Classes((background, *entries))


def with_new_labels(classes: Classes, labels: Sequence[str]) -> Classes:
    return Classes((*classes, *_unknown(labels, _ids_by_label(classes))), classes.ignored)


def _unknown(labels: Sequence[str], known: Container[str]) -> list[Class]:
    entries: dict[str, Class] = {}
    for label in labels:
        if name_key(label) not in known and plain_role(label) != "background":
            entries.setdefault(name_key(label), Class(label.strip(), plain_role(label)))
    return list(entries.values())


def spelling_problems(labels: Sequence[str], classes: Classes) -> list[Problem]:
    """Labels that differ by so little that one is likely a slip."""
    problems, ids = [], _ids_by_label(classes)
    for first, second in combinations(labels, 2):
        a, b = name_key(first), name_key(second)
        if a == b:
            message = f"The labels {first!r} and {second!r} are read as one class."
        elif ids.get(a) != ids.get(b) and _alike(a, b):
            message = (
                f"The labels {first!r} and {second!r} are spelt nearly alike, and are read as two "
                f"classes. To merge them, write value: [{first}, {second}] in classes.yaml."
            )
        else:
            continue
        problems.append(Problem("labels", message))
    return problems


def _alike(a: str, b: str) -> bool:
    letters_a, letters_b = ("".join(filter(str.isalpha, text)) for text in (a, b))
    if letters_a == letters_b:  # stage1 and stage2 are meant to differ
        return False
    return sorted(a) == sorted(b) or SequenceMatcher(None, a, b).ratio() >= 0.75
