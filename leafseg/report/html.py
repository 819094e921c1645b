"""``report.html``: one page for a folder of results, which needs no network and no server."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from leafseg.classes import Classes
from leafseg.files import replacing
from leafseg.measure import horsfall_barratt, why_no_severity
from leafseg.measure.severity import GRADE_LIMITS
from leafseg.measure.tables import listed_diseases
from leafseg.report.journal import Entry

#: Each flag's title, and why it matters.
FLAGS = {
    "no_leaf": ("No leaf", "These have no severity."),
    "cut_leaf": ("Cut leaf", "The frame cuts a leaf, so only its visible part is measured."),
    "unsure": ("Unsure", "The model hesitated over much of the leaf. Check the overlay."),
    "error": ("Not measured", "The file could not be read."),
}
_BAR_WIDTHS, _MOST_BARS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5), 25
_MOST_GROUPS, _MOST_MARKS = 500, 100


@dataclass
class Group:
    """Some photos, and the severities of those that have one."""

    photos: int = 0
    values: list[float] = field(default_factory=list)
    flags: Counter[str] = field(default_factory=Counter)
    #: The values of each further column that is summarised.
    columns: dict[str, list[float]] = field(default_factory=dict)

    def add(self, entry: Entry, columns: Iterable[str]) -> None:
        self.photos += 1
        self.flags.update(_flags(entry))
        if (severity := entry.row.get("severity_percent")) is not None:
            self.values.append(severity)
            for column in columns:
                self.columns.setdefault(column, []).append(entry.row[column])

    def mean_and_sd(self, column: str) -> str:
        if not (values := self.columns.get(column)):
            return "n/a"
        return f"{np.mean(values):,.2f}" + (
            f" ± {np.std(values, ddof=1):,.2f}" if values[1:] else ""
        )

    @property
    def figures(self) -> dict[str, float | None]:
        measures: dict[str, Any] = {"mean": np.mean, "median": np.median, "min": min, "max": max}
        found = {k: float(f(self.values)) if self.values else None for k, f in measures.items()}
        return found | {"sd": float(np.std(self.values, ddof=1)) if len(self.values) > 1 else None}

    @property
    def bars(self) -> list[tuple[float, float, int]]:
        """The histogram: each bar's lower and upper limit, and its photos."""
        top = max(max(self.values), 1)
        width = next(width for width in _BAR_WIDTHS if top <= width * _MOST_BARS)
        edges = (np.arange(math.ceil(top / width) + 1) * width).round(2)
        counts = np.histogram(np.minimum(self.values, edges[-1]), edges)[0]
        return list(zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False))

    @property
    def grades(self) -> list[tuple[int, str, int]]:
        counts = Counter(map(horsfall_barratt, self.values))
        spans = [f"{a}–{b}" for a, b in zip(GRADE_LIMITS, [*GRADE_LIMITS[1:], 100], strict=True)]  # noqa: RUF001
        return [(grade, span, counts[grade]) for grade, span in enumerate(["0", *spans, "100"])]


def _flags(entry: Entry) -> list[str]:
    return entry.row.get("flags", "error").split()


def write_report(
    path: Path,
    title: str,
    entries: Callable[[], Iterable[Entry]],
    classes: Classes,
    settings: Mapping[str, Any],
    card: Mapping[str, Any],
) -> None:
    """``entries`` is called twice, so that they need not all be in memory."""
    unit = "mm2" if settings["pixels_per_mm"] else "px"
    diseases = listed_diseases(classes)
    columns = {f"severity_percent_{name}": f"{name} (%)" for name in diseases}
    if settings["pixels_per_mm"]:
        columns |= {"leaf_area_mm2": "Leaf area (mm²)", "lesion_area_mm2": "Lesion area (mm²)"}
    whole, folders, noted = Group(), defaultdict[str, Group](Group), 0
    for entry in entries():
        whole.add(entry, columns)
        noted += bool(entry.row.get("note")) and entry.row["severity_percent"] is not None
        folders[entry.name.rpartition("/")[0]].add(entry, columns)

    def photo(entry: Entry) -> dict[str, Any]:
        row, marks = entry.row, entry.leaves if 1 < len(entry.leaves) <= _MOST_MARKS else []
        fields = {
            "name": entry.name,
            "url": "mask" in row and quote(os.fsencode(entry.stem)),
            "severity": row.get("severity_percent"),
            "diseases": [row.get(f"severity_percent_{name}") for name in diseases],
            "grade": row.get("horsfall_barratt"),
            "lesions": row.get("lesion_count"),
            "leafArea": row.get(f"leaf_area_{unit}"),
            "lesionArea": row.get(f"lesion_area_{unit}"),
            "unsure": row.get("unsure_percent"),
            "leaves": marks,
            "flags": _flags(entry),
            "note": row.get("error") or row.get("note") or None,
        }
        return {key: _short(value) for key, value in fields.items() if value not in (None, [])}

    pages = Environment(
        loader=PackageLoader("leafseg.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.2f}"
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = pages.get_template("report.html").generate(
        title=title,
        today=date.today().isoformat(),
        whole=whole,
        noted=noted,
        columns=columns,
        folders=dict(sorted(folders.items())) if 1 < len(folders) <= _MOST_GROUPS else {},
        flags=FLAGS,
        legend=zip(classes, classes.colours, strict=True),
        no_severity=why_no_severity(classes),
        settings=settings,
        card=card,
        shared={"unit": unit, "diseases": diseases, "flags": {k: v[0] for k, v in FLAGS.items()}},
        photos=map(photo, entries()),
    )
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace") as file,
    ):
        file.writelines(page)


def _short(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_short, value))
    return float(f"{value:.7g}") if isinstance(value, float) else value
