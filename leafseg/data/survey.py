"""Open every photo and annotation once: count, split, and collect all that is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from leafseg.classes import IGNORE, Classes, ClassesLike, plain_role
from leafseg.data import twins
from leafseg.data.formats import discover, resolve_classes
from leafseg.data.formats.base import (
    Found,
    Problem,
    Sample,
    SizeMismatch,
    UnknownValue,
    unchecked_note,
)
from leafseg.data.parallel import parallel_map
from leafseg.data.photos import Shape, read_photo
from leafseg.data.splits import make_folds
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath

MAX_VAL_PHOTOS = 1000


@dataclass(frozen=True)
class Record:
    """A photo that opened, with its labels."""

    sample: Sample
    #: The path inside the data set.
    name: str
    shape: Shape
    #: For each class, its pixels.
    pixels: tuple[int, ...]
    #: From `twins.pack`.
    thumbnail: bytes = field(repr=False)
    #: Equal for twins.
    group: int = 0
    split: str = "train"
    #: Whether the model at hand was trained on it, or on a twin.
    seen: bool = False


@dataclass
class Survey:
    root: Path
    format: str
    classes: Classes
    #: How many photos have annotations, the unreadable ones too.
    images: int
    records: list[Record]
    problems: list[Problem]
    ignored_pixels: int
    #: The val and test photos with a twin in train, each with that twin.
    leaks: dict[str, str]

    @property
    def pixels(self) -> dict[str, int]:
        totals = [sum(r.pixels[i] for r in self.records) for i in range(len(self.classes))]
        return dict(zip(self.classes.names, totals, strict=True))

    def classes_to_draft(self) -> Classes:
        """The classes, each with the labels that it stands for, so that it can be renamed."""
        entries = [
            entry
            if entry.values or entry.role == "background"
            else replace(entry, values=(entry.name,))
            for entry in self.classes
        ]
        return replace(self.classes, entries=tuple(entries))

    def require_usable(self) -> None:
        """Raise one error that names every bad file."""
        if fatal := sum(problem.fatal for problem in self.problems):
            shown = [p for p in self.problems if p.fatal]
            shown += [p for p in self.problems if p.kind == "unpaired"]
            lines = "".join(f"\n  {problem.message}" for problem in shown)
            raise DataError(f"{self.root} has {fatal} problem(s) to put right first:{lines}")


def survey(
    data: StrPath | None = None,
    *,
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    seed: int = 0,
) -> Survey:
    root = locate(data, images, masks)[0]
    base, found, resolved = find_labels(data, images, masks, classes, format)
    inspect = partial(_inspect, root=base, classes=resolved)
    results = parallel_map(inspect, found.samples, "Checking photos")
    problems = found.problems + [problem for result in results for problem in result.problems]
    records = [result.record for result in results if result.record]
    if records:
        groups = twins.group_twins([r.thumbnail for r in results if r.thumbnail is not None])
        records = [replace(r, group=group) for r, group in zip(records, groups, strict=True)]
        records = _assign_splits(records, seed, problems)
    ignored = sum(r.shape[0] * r.shape[1] - sum(r.pixels) for r in records)
    result = Survey(
        root,
        found.format,
        resolved,
        len(found.samples),
        records,
        problems,
        ignored,
        _leaks(records),
    )
    problems += _set_problems(result)
    return result


def find_labels(
    data: StrPath | None,
    images: StrPath | None,
    masks: StrPath | None,
    classes: ClassesLike | None,
    format: str | None,
) -> tuple[Path, Found, Classes]:
    """The folder of the photos, each photo with its annotation, and the classes."""
    root, photo_folder, mask_folder = locate(data, images, masks)
    found = discover(root, format, photo_folder, mask_folder)
    if not found.samples:
        lines = "".join(f"\n  {problem.message}" for problem in found.problems[:20])
        raise DataError(
            f"No photo in {root} could be paired with its {found.format} labels.{lines}"
        )
    found.problems += [Problem("labels", note) for note in unchecked_note(found.samples)]
    return photo_folder or root, found, resolve_classes(root, found, classes)


def locate(
    data: StrPath | None, images: StrPath | None, masks: StrPath | None
) -> tuple[Path, Path | None, Path | None]:
    """The three folders. ``images`` and ``masks`` may be given relative to ``data``."""
    if data is None and images is None:
        raise UsageError("Give the folder of a data set, or folders of images and of masks.")

    def find(folder: StrPath | None) -> Path | None:
        if folder is None:
            return None
        inside = Path(data or "").expanduser() / folder
        return (inside if inside.is_dir() else Path(folder).expanduser()).absolute()

    photos = find(images)
    root = Path(data).expanduser() if data is not None else Path(photos or "").parent
    return root, photos, find(masks)


@dataclass(frozen=True)
class _Inspection:
    problems: list[Problem]
    record: Record | None = None
    thumbnail: np.ndarray | None = None


def _inspect(sample: Sample, root: Path, classes: Classes) -> _Inspection:
    try:
        photo, shape = read_photo(sample.photo, (2 * twins.SIDE) ** 2)
        mask, mended = sample.annotation.draw(shape, classes)
    except DataError as error:
        message = str(error).replace("the embedded picture", f"the picture in {sample.path}")
        if isinstance(error, SizeMismatch):
            return _Inspection([Problem("size", message, fatal=True)])
        if isinstance(error, UnknownValue):
            return _Inspection([Problem("value", message, fatal=True)])
        return _Inspection([Problem("unreadable", message, fatal=True)])
    small = twins.thumbnail(photo)
    pixels = tuple(Image.fromarray(mask).histogram()[: len(classes)])
    name = sample.name(root)
    return _Inspection(mended, Record(sample, name, shape, pixels, twins.pack(small)), small)


def _assign_splits(records: list[Record], seed: int, problems: list[Problem]) -> list[Record]:
    """Keep the given splits. Where they lack validation photos, take some from train."""
    given = {record.sample.split for record in records}
    if len(given) == 1 and given != {"train"} and (only := given.pop()):
        message = f"All photos are in {only!r}, so training splits them into train and val."
        problems.append(Problem("split", message))
    else:
        records = [replace(r, split=r.sample.split or "train") for r in records]
    if any(record.split == "val" for record in records):
        return records
    pool = [i for i, record in enumerate(records) if record.split == "train"]
    if not pool:
        return records
    folds = fold_records([records[i] for i in pool], max(5, len(pool) // MAX_VAL_PHOTOS), seed)
    if len({records[i].group for i in pool}) > 1 and folds.all():
        # Every photo has a class of its own. One of them must be given up all the same.
        folds = np.array([records[i].group != records[pool[-1]].group for i in pool])
    for i in np.array(pool)[folds == 0]:
        records[i] = replace(records[i], split="val")
    return records


def fold_records(records: Sequence[Record], folds: int, seed: int) -> np.ndarray:
    present = np.array([record.pixels for record in records]) > 0
    return make_folds(present, [record.group for record in records], folds, seed)


def _leaks(records: list[Record]) -> dict[str, str]:
    trained = {record.group: record.name for record in records if record.split == "train"}
    return {r.name: trained[r.group] for r in records if r.split != "train" and r.group in trained}


def _set_problems(result: Survey) -> list[Problem]:
    """What only shows across the whole set."""
    problems = [
        Problem("leak", f"{name} is a copy of the training photo {twin}, and inflates scores.")
        for name, twin in result.leaks.items()
    ]
    if not result.records or any(problem.fatal for problem in result.problems):
        return problems
    used = [name for name, count in result.pixels.items() if count]
    if len(used) < 2:
        message = f"The labels hold only the class {', '.join(used) or 'of ignored pixels'}."
        if any(problem.kind == "box" for problem in result.problems):
            message += " They are boxes: export segmentations, which have outlines."
        elif result.ignored_pixels:
            message += f" If {IGNORE} is a class and no mark to ignore, give it in classes.yaml."
        return [*problems, Problem("value", message, fatal=bool(result.ignored_pixels))]
    for i, entry in enumerate(result.classes):
        splits = {record.split for record in result.records if record.pixels[i]}
        if lacking := [split for split in ("train", "val") if split not in splits]:
            message = f"Class {entry.name!r} has no pixels in {' or '.join(lacking)}."
            problems.append(Problem("labels", message))
    diseases = [c.name for c in result.classes if c.role == "lesion" and c.name in used]
    if len(diseases) > 1 and (plain := [n for n in diseases if plain_role(n) == "lesion"]):
        message = (
            f"{plain[0]!r} is used beside named diseases, and counts as one more. If those "
            "lesions belong to the others, rename them."
        )
        problems.append(Problem("labels", message))
    tissue = [i for i, entry in enumerate(result.classes) if entry.role != "background"]
    empty = [r.name for r in result.records if not any(r.pixels[i] for i in tissue)]
    if empty and result.classes.ids("leaf"):
        message = (
            f"{len(empty)} photo(s), such as {empty[0]}, have nothing labelled and count as all "
            "background. If they show healthy leaves, outline those as the others are."
        )
        problems.append(Problem("labels", message))
    return problems
