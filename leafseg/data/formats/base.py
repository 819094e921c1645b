"""What a reader of an annotation format returns, and helpers that readers share."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from leafseg.classes import Classes
from leafseg.data.photos import Shape
from leafseg.data.walking import fold, is_picture
from leafseg.errors import DataError

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PHOTO_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "pictures", "rgb"}
MASK_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "annot", "ann", "anno"),
    *("gt", "truth", "groundtruth", "seg", "segmentation", "segmentations", "pseudo"),
}
_FILLER_WORDS = {"set", "data", "dir", "jpeg", "class", "instances", "coco", "json"}


@dataclass(frozen=True)
class Problem:
    kind: Literal[
        "unreadable", "size", "value", "unpaired", "stray", "box", "labels", "split", "leak"
    ]
    message: str
    #: Whether it stops training and scoring.
    fatal: bool = False


class Annotation:
    """The labels of one photo, read on demand."""

    #: The file to name when something is wrong with them.
    path: Path
    #: Whether they are a model's prediction that no one has changed.
    unchecked = False

    @property
    def title(self) -> str:
        return str(self.path)

    def draw(self, shape: Shape, classes: Classes) -> tuple[np.ndarray, list[Problem]]:
        """uint8 class ids for an upright photo, and what had to be mended to get them."""
        raise NotImplementedError

    def embedded_photo(self) -> bytes | None:
        return None

    def check_size(self, declared: Shape, photo: Shape) -> None:
        if tuple(declared) != tuple(photo):
            turned = " One of them is turned: was it labelled with its EXIF orientation ignored?"
            raise SizeMismatch(
                f"{self.title} is for {declared[1]}x{declared[0]} pixels, but the upright photo is "
                f"{photo[1]}x{photo[0]}.{turned if declared[::-1] == photo else ''}"
            )


class SizeMismatch(DataError):
    """Labels and photo differ in size."""


class UnknownValue(DataError):
    """A label or a mask value fits no class."""


@dataclass(frozen=True)
class Sample:
    #: The photo's file or, where the photo is embedded, the annotation's.
    path: Path
    annotation: Annotation
    split: str | None = None
    #: The file that an embedded photo was taken from, if it is there.
    original: Path | None = None

    @property
    def photo(self) -> Path | bytes:
        return self.annotation.embedded_photo() or self.path

    def name(self, root: Path) -> str:
        """What tables call it."""
        return (self.original or self.path).relative_to(root).as_posix()


def unchecked_note(samples: Sequence[Sample]) -> list[str]:
    count = sum(sample.annotation.unchecked for sample in samples)
    return [
        f"{count} of the {len(samples)} label files are predictions that no one has changed. "
        "Scores on them show agreement with a model, and not accuracy."
    ] * (count > 0)


@dataclass
class Found:
    format: str
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: For formats with named shapes: every label, in the order in which to number them.
    labels: list[str] | None = None
    #: For mask formats that come with their own table of classes.
    classes: Classes | None = None

    def fail(self, message: object) -> None:
        self.problems.append(Problem("unreadable", str(message), fatal=True))

    def leave_out(self, paths: Iterable[Path | str], lacks: str) -> None:
        self.problems += [
            Problem("unpaired", f"{path} has no {lacks}, and is left out.") for path in paths
        ]


#: Takes a folder and all the files in it. Returns None where they are not of its format.
Reader = Callable[[Path, list[Path]], Found | None]


@dataclass(frozen=True)
class Format:
    title: str
    read: Reader
    order: int


#: By the names that ``--format`` takes.
FORMATS: dict[str, Format] = {}


def register_format(name: str, title: str, order: int = 50) -> Callable[[Reader], Reader]:
    """Formats are tried by their ``order``. One that many folders would pass for comes late."""

    def register(read: Reader) -> Reader:
        FORMATS[name] = Format(title, read, order)
        return read

    return register


def words(name: str) -> list[str]:
    """``JPEGImages`` gives jpeg and images, ``train2017`` train and 2017."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    spaced = re.sub(r"(?i)^(train|valid|val|test)(?=annot|mask|label|im)", r"\1 ", spaced)
    return [_SPLIT_WORDS.get(word, word) for word in re.findall(r"\d+|[^\W\d_]+", fold(spaced))]


def split_of(names: Iterable[str]) -> str | None:
    """The split that a folder or file name states. ``test_plot`` states none."""
    for name in reversed(list(names)):
        rest = (
            {w for w in words(name) if not w.isdigit()} - PHOTO_WORDS - MASK_WORDS - _FILLER_WORDS
        )
        if len(rest) == 1 and rest <= {"train", "val", "test"}:
            return rest.pop()
    return None


def folders(path: Path, root: Path) -> tuple[str, ...]:
    return path.parent.relative_to(root).parts


class PhotoIndex:
    """Finds the photo that an annotation means, although its stated path may be stale."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root = root
        self.photos = [path for path in files if is_picture(path)]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.photos:
            self._by_stem[fold(path.stem)].append(path)

    def has(self, stem: str) -> bool:
        return fold(stem) in self._by_stem

    def find(self, stated: str, annotation: Path) -> Path | None:
        """The photo of that name whose folders agree best with the annotation's own."""
        wanted = Path(stated.replace("\\", "/"))
        stem = wanted.stem if is_picture(wanted) else wanted.name
        candidates = self._by_stem.get(fold(stem), [])
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        near = _topic(folders(annotation, self.root))
        near |= {split for split in [split_of([annotation.stem])] if split}
        stated_topic = _topic(wanted.parent.parts)

        def agreement(path: Path) -> tuple[int, ...]:
            place = folders(path, self.root)
            return (
                path.parent == annotation.parent / wanted.parent,
                len(_topic(place) & near),
                len(_topic(place) & stated_topic),
                fold(path.name) == fold(wanted.name),
                not MASK_WORDS.intersection(words(path.parent.name)),
                -len(_topic(place) - near),
            )

        best, second = sorted(candidates, key=agreement, reverse=True)[:2]
        if agreement(best) == agreement(second):
            raise DataError(f"{annotation} could belong to {best} or to {second}.")
        return best


def _topic(names: Iterable[str]) -> set[str]:
    return {word for name in names for word in words(name)} - PHOTO_WORDS - MASK_WORDS
