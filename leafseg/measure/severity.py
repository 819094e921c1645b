"""Severity: the share of leaf tissue that is diseased."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from leafseg.classes import Classes
from leafseg.errors import UsageError

#: The highest severity of each Horsfall-Barratt grade from 0 to 9.
GRADE_LIMITS = (0, 3, 6, 12, 25, 50, 75, 88, 94, 97)


@dataclass(frozen=True)
class Tissue:
    """What a photo and a single leaf both have. A figure that is undefined is None."""

    classes: Classes = field(repr=False)
    #: Pixels of each class.
    areas: dict[str, int]
    #: For each class with the role lesion.
    lesion_counts: dict[str, int]

    @property
    def lesion_area(self) -> int | None:
        return sum(self.areas[name] for name in self.lesion_counts) if self.lesion_counts else None

    @property
    def leaf_area(self) -> int | None:
        """With the lesions."""
        healthy = [self.areas[self.classes[i].name] for i in self.classes.ids("leaf")]
        return sum(healthy) + (self.lesion_area or 0) if healthy else None

    @property
    def lesion_count(self) -> int | None:
        return sum(self.lesion_counts.values()) if self.lesion_counts else None

    @property
    def severity(self) -> float | None:
        """100 x lesion / (leaf + lesion)."""
        return severity(list(self.areas.values()), self.classes)

    @property
    def severities(self) -> dict[str, float | None]:
        """For each disease. They add up to `severity`."""
        whole = None if self.severity is None else self.leaf_area
        return {n: 100 * self.areas[n] / whole if whole else None for n in self.lesion_counts}

    @property
    def grade(self) -> int | None:
        """On the Horsfall-Barratt scale."""
        return horsfall_barratt(self.severity)


def why_no_severity(classes: Classes | None) -> str | None:
    """Why these classes can give no severity, and what to do. None if they can."""
    how = (
        "Give each class a role (background, leaf, lesion or other) in a classes.yaml, and pass "
        "it with --classes. `leafseg check` drafts that file."
    )
    if classes is None:
        return f"Severity is left empty, as the model's classes have no names or roles. {how}"
    if unknown := [classes[i].name for i in classes.ids(None)]:
        return f"Severity is left empty, as the role of {', '.join(unknown)} is not known. {how}"
    for role in ("leaf", "lesion"):
        if not classes.ids(role):
            return f"Severity is left empty, as no class has the role {role}."
    return None


def severity(areas: Sequence[int] | np.ndarray, classes: Classes | None) -> float | None:
    """100 x lesion / (leaf + lesion), from each class's pixels. None with no leaf or no roles."""
    if classes is None or why_no_severity(classes):
        return None
    leaf, lesion = (sum(int(areas[i]) for i in classes.ids(role)) for role in ("leaf", "lesion"))
    return 100 * lesion / (leaf + lesion) if leaf + lesion else None


def horsfall_barratt(percent: float | None) -> int | None:
    """The grade, from 0 (healthy) to 11 (all diseased), of a severity. None for None or NaN."""
    if percent is None or np.isnan(percent):
        return None
    if not 0 <= percent <= 100:
        raise UsageError(f"A severity is from 0 to 100, not {percent}.")
    return 11 if percent == 100 else bisect_left(GRADE_LIMITS, percent)


def audpc(severities: ArrayLike, times: ArrayLike) -> float:
    """The area under the disease progress curve, by trapezoids. Times may come in any order.

    They are numbers, such as days after sowing. A missing severity makes the result NaN.
    """
    y, t = np.asarray(severities, float), np.asarray(times)
    if t.dtype.kind not in "iuf" or not np.isfinite(t).all():
        raise UsageError("Give the times as numbers, such as days after sowing.")
    if y.ndim != 1 or y.shape != t.shape or len(y) < 2:
        raise UsageError("AUDPC needs two or more severities, and a time for each.")
    y, steps = y[np.argsort(t)], np.diff(np.sort(t))
    if not steps.all():
        raise UsageError("Two severities have the same time. Average them first.")
    return float((steps * (y[1:] + y[:-1]) / 2).sum())
