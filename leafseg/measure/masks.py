"""`measure_mask`: everything that one mask says."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from leafseg.classes import Classes, ClassesLike
from leafseg.errors import DataError
from leafseg.measure.regions import Leaf, Lesion, geometry, reading_order, tissue_of
from leafseg.measure.runs import Runs
from leafseg.measure.severity import Tissue, why_no_severity
from leafseg.measure.tables import Row, table_columns

#: Runs in a mask. Noise has this many, and its millions of "lesions" would fill the memory.
MAX_RUNS = 10_000_000


@dataclass(frozen=True)
class Measurements(Tissue):
    """Of a whole photo."""

    #: In reading order.
    leaves: list[Leaf] = field(repr=False)
    #: Leaf by leaf, from the top down.
    lesions: list[Lesion] = field(repr=False)

    @property
    def flags(self) -> list[str]:
        """Reasons to look at the photo: ``no_leaf`` or ``cut_leaf``."""
        if self.classes.ids("leaf") and not self.leaves:
            return ["no_leaf"]
        # Without a background class, the leaf is meant to fill the frame.
        cut = self.classes.ids("background") and any(leaf.cut for leaf in self.leaves)
        return ["cut_leaf"] if cut else []

    @property
    def note(self) -> str | None:
        """Why there is no severity."""
        if self.severity is not None:
            return None
        return why_no_severity(self.classes) or "No leaf was found."

    def tables(self, pixels_per_mm: float | None = None) -> dict[str, list[Row]]:
        """The rows of ``results``, ``leaves`` and ``lesions``, ready for a data frame."""
        items: dict[str, list] = {"results": [self], "leaves": self.leaves, "lesions": self.lesions}
        return {
            table: [{name: get(item) for name, get in columns.items()} for item in items[table]]
            for table, columns in table_columns(self.classes, pixels_per_mm).items()
        }


def measure_mask(
    mask: ArrayLike,
    classes: ClassesLike = ("background", "leaf", "lesion"),
    ignore: int | None = None,
) -> Measurements:
    """Measure a height x width array of class ids. Pixels of ``ignore`` count as no class.

    With two classes, a mask of 0 and 255 is read as 0 and 1.
    """
    mask, classes = np.asarray(mask), Classes.of(classes)
    if mask.ndim != 2 or not mask.size or mask.dtype.kind not in "iub":
        raise DataError(
            f"A mask is a height x width array of class ids, not {mask.dtype} of {mask.shape}. "
            "open_dataset reads masks in colours."
        )
    runs, count = Runs.of(mask.view(np.uint8) if mask.dtype == bool else mask), len(classes)
    if len(runs) > MAX_RUNS:
        raise DataError(f"The mask is noise: its class changes over {MAX_RUNS:,} times.")
    runs = runs[runs.value != ignore]
    if count == 2 and np.isin(runs.value, (0, 255)).all():
        runs = replace(runs, value=runs.value.clip(0, 1))
    if strange := runs.value[(runs.value < 0) | (runs.value >= count)].tolist():
        raise DataError(
            f"The mask has the value {strange[0]}, but the ids of {', '.join(classes.names)} go "
            f"from 0 to {count - 1}. Give other classes, or ignore={strange[0]}."
        )

    parts, spots = tissue_of(runs, classes), runs.among(classes.ids("lesion"))
    tissue = parts.merged()
    outlines = geometry(tissue, len(mask))
    order = reading_order(outlines)
    place = np.argsort(order)[tissue.piece]
    firsts = spots[np.unique(spots.piece, return_index=True)[1]]
    homes = place[tissue.holding(firsts)] if order else np.zeros(len(firsts), int)

    def by_class(leaf: np.ndarray, some: Runs, weights: np.ndarray | None) -> np.ndarray:
        size = max(len(order), 1) * count
        sums = np.bincount(leaf * count + some.value.astype(int), weights, size)
        return sums.astype(int).reshape(-1, count)

    def tallies(areas: np.ndarray, lesions: np.ndarray) -> dict:
        return {
            "classes": classes,
            "areas": dict(zip(classes.names, areas.tolist(), strict=True)),
            "lesion_counts": {classes[i].name: int(lesions[i]) for i in classes.ids("lesion")},
        }

    areas = by_class(place[tissue.holding(parts)], parts, parts.length)
    lesions, shapes = by_class(homes, firsts, None), geometry(spots, len(mask))
    return Measurements(
        **tallies(by_class(runs.row * 0, runs, runs.length)[0], lesions.sum(0)),
        leaves=[
            Leaf(number=n + 1, **tallies(areas[n], lesions[n]), **outlines[i])
            for n, i in enumerate(order)
        ],
        lesions=[
            Lesion(
                number=n + 1,
                name=classes[firsts.value[i]].name,
                leaf=int(homes[i]) + 1 if order else None,
                **shapes[i],
            )
            for n, i in enumerate(np.argsort(homes, kind="stable").tolist())
        ],
    )
