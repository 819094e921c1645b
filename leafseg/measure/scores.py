"""Segmentation scores. They run from 0 to 1, and a class that never occurs scores NaN."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from leafseg.classes import Classes
from leafseg.measure.agreement import Agreement, agreement
from leafseg.measure.severity import severity, why_no_severity

_CHUNK = 1 << 22
_LEARNT = 0.1


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Pixels by true class (rows) and predicted class. Ignored pixels are left out."""
    if truth.shape != predicted.shape:
        raise ValueError(f"The masks' shapes differ: {truth.shape} and {predicted.shape}.")
    pairs = (truth.astype(np.uint16) << 8 | predicted.astype(np.uint8, copy=False)).ravel()
    counts = np.zeros(1 << 16, np.int64)
    for start in range(0, len(pairs), _CHUNK):  # bincount widens its input to 64 bits
        counts += np.bincount(pairs[start : start + _CHUNK], minlength=1 << 16)
    return counts.reshape(256, 256)[:count, :count].copy()


def _ratio(numerator: Any, denominator: Any) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.true_divide(numerator, denominator)


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan


def _iou(confusion: np.ndarray) -> np.ndarray:
    hits = confusion.diagonal()
    return _ratio(hits, confusion.sum(0) + confusion.sum(1) - hits)


@dataclass(frozen=True)
class PhotoScore:
    name: str
    iou: tuple[float, ...]
    true_severity: float | None
    predicted_severity: float | None

    @property
    def miou(self) -> float:
        return _mean(self.iou)


@dataclass
class Tally:
    """Collects photos, and needs no more memory for each than its few scores."""

    classes: Classes
    photos: list[PhotoScore] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.confusion = np.zeros((len(self.classes),) * 2, np.int64)

    def add(self, name: str, truth: np.ndarray, predicted: np.ndarray) -> None:
        confusion = confusion_matrix(truth, predicted, len(self.classes))
        self.confusion += confusion
        severities = (severity(confusion.sum(axis), self.classes) for axis in (1, 0))
        self.photos.append(PhotoScore(name, tuple(_iou(confusion).tolist()), *severities))

    def scores(self, *others: "Tally") -> "Scores":
        """The scores of these photos and of those in other tallies."""
        photos = [photo for tally in (self, *others) for photo in tally.photos]
        confusion = sum((tally.confusion for tally in others), self.confusion.copy())
        return Scores(self.classes, confusion, sorted(photos, key=lambda photo: photo.name))


@dataclass
class Scores:
    """Per-class figures pool the pixels of all photos."""

    classes: Classes
    confusion: np.ndarray = field(repr=False)
    photos: list[PhotoScore] = field(repr=False)
    split: str = "all"
    #: What a reader must know to take the figures rightly.
    notes: list[str] = field(default_factory=list)

    def _by_name(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.classes.names, values.tolist(), strict=True))

    @property
    def iou(self) -> dict[str, float]:
        return self._by_name(_iou(self.confusion))

    @property
    def precision(self) -> dict[str, float]:
        return self._by_name(_ratio(self.confusion.diagonal(), self.confusion.sum(0)))

    @property
    def recall(self) -> dict[str, float]:
        return self._by_name(_ratio(self.confusion.diagonal(), self.confusion.sum(1)))

    def f_score(self, beta: float = 1) -> dict[str, float]:
        """Recall counts ``beta`` times as much as precision."""
        weighted = beta**2 * self.confusion.sum(1) + self.confusion.sum(0)
        return self._by_name(_ratio((1 + beta**2) * self.confusion.diagonal(), weighted))

    @property
    def dice(self) -> dict[str, float]:
        return self.f_score(1)

    @property
    def miou(self) -> float:
        return _mean(self.iou.values())

    @property
    def mpa(self) -> float:
        """Mean pixel accuracy: the mean of the classes' recalls."""
        return _mean(self.recall.values())

    @property
    def pa(self) -> float:
        """Pixel accuracy. Micro precision, recall, Dice and F-score all equal it."""
        return float(_ratio(self.confusion.trace(), self.confusion.sum()))

    @property
    def micro_iou(self) -> float:
        """One IoU over all classes' pixels, which the largest class dominates."""
        return self.pa / (2 - self.pa)

    @property
    def per_image_iou(self) -> dict[str, float]:
        """Each class's IoU in each photo that has it or predicts it, averaged."""
        return {n: _mean(p.iou[i] for p in self.photos) for i, n in enumerate(self.classes.names)}

    @property
    def per_image_miou(self) -> float:
        return _mean(photo.miou for photo in self.photos)

    @property
    def severities(self) -> list[tuple[float, float]]:
        """True and predicted severity of the photos that have both."""
        return [
            (photo.true_severity, photo.predicted_severity)
            for photo in self.photos
            if photo.true_severity is not None and photo.predicted_severity is not None
        ]

    @property
    def severity(self) -> Agreement | None:
        """Errors are in percentage points. None where the classes give no severity."""
        if why_no_severity(self.classes):
            return None
        return agreement([x for x, _ in self.severities], [y for _, y in self.severities])

    def worst(self, count: int = 8) -> list[PhotoScore]:
        scored = [photo for photo in self.photos if not math.isnan(photo.miou)]
        return sorted(scored, key=lambda photo: photo.miou)[:count]

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON: what is undefined is None."""
        return without_nan(
            {
                "split": self.split,
                "images": len(self.photos),
                "classes": dict(zip(self.classes.names, self.classes.roles, strict=True)),
                "iou": self.iou,
                "dice": self.dice,
                "precision": self.precision,
                "recall": self.recall,
                "f_score": self.f_score(),
                "miou": self.miou,
                "mpa": self.mpa,
                "pa": self.pa,
                "micro_iou": self.micro_iou,
                "micro_f_score": self.pa,
                "per_image_iou": self.per_image_iou,
                "per_image_miou": self.per_image_miou,
                "confusion": self.confusion.tolist(),
                "severity": self.severity and asdict(self.severity),
                "worst": {photo.name: photo.miou for photo in self.worst()},
                "notes": self.notes,
            }
        )

    def headline(self) -> dict[str, Any]:
        """The figures for a model card. They name no photo."""
        full = self.to_dict()
        figures = {key: full[key] for key in ("images", "iou", "miou", "mpa", "pa")}
        if full["severity"]:
            figures["severity"] = {k: full["severity"][k] for k in ("ccc", "mean_absolute_error")}
        return figures


def not_learnt(iou: Mapping[str, Any], classes: Classes) -> str | None:
    """A warning where a class is all but missed, as its area in a table would pass for a result."""
    failed = [
        entry.name
        for entry in classes
        if isinstance(score := iou.get(entry.name), float) and score < _LEARNT
    ]
    if not failed:
        return None
    return (
        f"The model scored an IoU under {_LEARNT:.0%} for {', '.join(failed)}, so do not use its "
        "figures for that. Train longer, or label more of it."
    )


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
