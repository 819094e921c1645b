"""Severity: the share of leaf tissue that is diseased."""

import numpy as np
from PIL import Image

from leafseg.classes import Classes


def class_areas(mask: np.ndarray, count: int) -> np.ndarray:
    """The pixels of each of the first ``count`` class ids in a mask."""
    # Pillow counts bytes in place, where np.bincount would first widen them to 64 bits.
    return np.array(Image.fromarray(mask.astype(np.uint8, copy=False)).histogram()[:count])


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


def severity(areas: np.ndarray, classes: Classes | None) -> float | None:
    """100 x lesion / (leaf + lesion), from `class_areas`. None with no leaf, or unknown roles."""
    if classes is None or why_no_severity(classes):
        return None
    leaf, lesion = (int(areas[classes.ids(role)].sum()) for role in ("leaf", "lesion"))
    return 100 * lesion / (leaf + lesion) if leaf + lesion else None
