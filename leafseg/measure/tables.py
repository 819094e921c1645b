"""Measurements as the rows of three tables, in pixels and, given a scale, in millimetres."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from leafseg.classes import Classes
from leafseg.errors import UsageError

Row = dict[str, Any]
#: Each column's name, and how to get its value.
Columns = dict[str, Callable[[Any], Any]]


def listed_diseases(classes: Classes) -> list[str]:
    """Those with columns of their own. A single one would repeat the totals."""
    diseases = [classes[i].name for i in classes.ids("lesion")]
    return diseases if len(diseases) > 1 else []


def table_columns(classes: Classes, pixels_per_mm: float | None = None) -> dict[str, Columns]:
    """Those of ``results`` (for a photo's `Measurements`), ``leaves`` and ``lesions``."""
    if pixels_per_mm is not None and not 1e-6 < pixels_per_mm < math.inf:
        raise UsageError(f"The scale must be above 0 pixels per mm, not {pixels_per_mm}.")

    def in_mm(get: Callable[[Any], Any], power: int) -> Callable[[Any], Any]:
        unit = (pixels_per_mm or 1) ** power
        return lambda item: None if (value := get(item)) is None else value / unit

    def sizes(power: int, *names: str) -> Columns:
        unit = "mm2" if power == 2 else "mm"
        columns: Columns = {f"{name}_px": attrgetter(name) for name in names}
        scaled = {f"{name}_{unit}": in_mm(attrgetter(name), power) for name in names}
        return columns | (scaled if pixels_per_mm else {})

    def each(prefix: str, field: str, names: list[str]) -> Columns:
        return {f"{prefix}_{name}": _item(field, name) for name in names}

    diseases = listed_diseases(classes)
    tissue: Columns = {
        "severity_percent": attrgetter("severity"),
        **each("severity_percent", "severities", diseases),
        "horsfall_barratt": attrgetter("grade"),
        "lesion_count": attrgetter("lesion_count"),
        **each("lesion_count", "lesion_counts", diseases),
        **sizes(2, "leaf_area", "lesion_area"),
    }

    def areas(names: list[str]) -> Columns:
        scaled = {f"mm2_{name}": in_mm(_item("areas", name), 2) for name in names}
        return each("pixels", "areas", names) | (scaled if pixels_per_mm else {})

    shape: Columns = {
        "x_px": lambda region: region.centre[0],
        "y_px": lambda region: region.centre[1],
        **sizes(1, "perimeter", "length", "width"),
        "cut_by_frame": attrgetter("cut"),
    }
    leaves = classes.ids("leaf")
    return {
        "results": tissue
        | {"leaf_count": lambda photo: len(photo.leaves) if leaves else None}
        | areas(classes.names),
        "leaves": {"leaf": attrgetter("number")} | tissue | areas(diseases) | shape,
        "lesions": {
            "leaf": attrgetter("leaf"),
            "lesion": attrgetter("number"),
            "class": attrgetter("name"),
            **sizes(2, "area"),
            **shape,
        },
    }


def _item(field: str, key: str) -> Callable[[Any], Any]:
    return lambda item: getattr(item, field)[key]
