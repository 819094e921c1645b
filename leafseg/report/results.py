"""The files of a folder of results: tables, masks and pictures."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from leafseg.classes import Classes
from leafseg.data.walking import fold
from leafseg.files import replacing
from leafseg.measure import Measurements
from leafseg.measure.tables import table_columns
from leafseg.report.journal import Entry
from leafseg.report.overlay import mask_picture, overlay
from leafseg.report.tables import csv_lines, open_csv

#: Each folder of pictures, and their suffix.
PICTURES = {"masks": ".png", "overlays": ".jpg", "previews": ".jpg"}
TABLES = ("results", "leaves", "lesions")
_MAX_STEM_BYTES = 240


def output_stems(names: Sequence[str]) -> dict[str, str]:
    """``a`` for ``a.jpg``, and longer names only where two photos would otherwise share one."""
    stems = {name: str(PurePosixPath(name).with_suffix("")) for name in names}
    counts = Counter(map(fold, stems.values()))
    folders = {fold(str(parent)) for name in names for parent in PurePosixPath(name).parents}
    taken = {
        name.rpartition(".")[0] for name in folders if name.endswith((".png", ".jpg", ".json"))
    }
    for name, stem in stems.items():
        stem = stem if counts[fold(stem)] == 1 else name
        while len(os.fsencode(stem.rpartition("/")[2])) > _MAX_STEM_BYTES:
            stem = stem[:-1]
        while fold(stem) in taken:
            stem += "_"
        taken.add(fold(stem))
        stems[name] = stem
    return stems


def write_pictures(
    out: Path, stem: str, picture: Image.Image, mask: np.ndarray, classes: Classes
) -> None:
    """The mask at its own size, and the photo with and without its overlay at the picture's."""
    picture.info.clear()  # Pillow would copy a JPEG's comment
    pictures = {
        "masks": mask_picture(mask, classes),
        "overlays": overlay(picture, mask, classes),
        "previews": picture,
    }
    for folder, image in pictures.items():
        with replacing(out / folder / (stem + PICTURES[folder])) as temporary:
            image.save(temporary, quality=88, compress_level=1, compress_type=zlib.Z_RLE)


class Tables:
    """``results.csv``, ``leaves.csv`` and ``lesions.csv``.

    ``extras`` are further columns of the first, and name attributes of the measurements.
    """

    def __init__(
        self,
        out: Path,
        names: Sequence[str],
        classes: Classes,
        pixels_per_mm: float | None,
        extras: Sequence[str],
    ) -> None:
        self.paths = {table: out / f"{table}.csv" for table in TABLES}
        self.pixels_per_mm, self.extras = pixels_per_mm, extras
        self.only_ascii = all(map(str.isascii, (*names, *classes.names)))
        self.columns = {
            table: ["image", *columns]
            for table, columns in table_columns(classes, pixels_per_mm).items()
        }
        self.columns["results"] += [
            *(
                "flags",
                "note",
                "error",
                *extras,
                "folder",
                "width_px",
                "height_px",
                "mask",
                "overlay",
            )
        ]

    def entry(
        self,
        name: str,
        digest: str | None,
        stem: str,
        found: Measurements,
        shape: Sequence[int],
        notes: Sequence[str],
    ) -> Entry:
        rows = found.tables(self.pixels_per_mm)
        rows["results"][0] |= {extra: getattr(found, extra) for extra in self.extras} | {
            "flags": " ".join(found.flags),
            "note": " ".join(filter(None, (found.note, *notes))),
            "width_px": shape[1],
            "height_px": shape[0],
            "mask": f"masks/{stem}{PICTURES['masks']}",
            "overlay": f"overlays/{stem}{PICTURES['overlays']}",
        }
        leaves = [
            [
                round(leaf.centre[0] / shape[1], 3),
                round(leaf.centre[1] / shape[0], 3),
                leaf.severity,
            ]
            for leaf in found.leaves
        ]
        return Entry(name, digest, stem, rows["results"][0], self._lines(name, rows), leaves)

    def failure(self, name: str, stem: str, reason: str) -> Entry:
        row = {"error": reason}
        return Entry(name, None, stem, row, self._lines(name, {"results": [row]}))

    def _lines(self, name: str, rows: Mapping[str, list[dict[str, Any]]]) -> dict[str, str]:
        own = {"image": name, "folder": name.rpartition("/")[0]}
        return {
            table: csv_lines(map((row | own).get, columns) for row in rows.get(table, []))
            for table, columns in self.columns.items()
        }

    def write(self, entries: Iterable[Entry]) -> None:
        with ExitStack() as stack:
            files = {}
            for table, path in self.paths.items():
                temporary = stack.enter_context(replacing(path))
                files[table] = stack.enter_context(open_csv(temporary, "w", self.only_ascii))
                files[table].write(csv_lines([self.columns[table]]))
            for entry in entries:
                for table, file in files.items():
                    file.write(entry.lines[table])

    def append(self, entry: Entry) -> None:
        for table, path in self.paths.items():
            with open_csv(path, "a", self.only_ascii) as file:
                file.write(entry.lines[table])
