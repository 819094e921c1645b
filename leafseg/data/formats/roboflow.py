"""Roboflow's mask export: ``x.jpg``, ``x_mask.png`` and ``_classes.csv`` in each split."""

import csv
from pathlib import Path

from leafseg.classes import Classes
from leafseg.data.formats import mask_folders
from leafseg.data.formats.base import Found, register_format
from leafseg.data.walking import fold
from leafseg.errors import DataError
from leafseg.files import read_text


@register_format("roboflow", "Roboflow", order=30)
def read(root: Path, files: list[Path]) -> Found | None:
    tables = [path for path in files if fold(path.name) == "_classes.csv"]
    if not tables or (found := mask_folders.read(root, files)) is None:
        return None
    names: dict[str, str] = {}
    for path in tables:
        for value, name in _rows(path):
            if names.setdefault(value, name) != name:
                raise DataError(f"{path} calls value {value} {name!r}, and also {names[value]!r}.")
    found.format = "Roboflow masks"
    found.classes = Classes.of({names[v]: {"value": v} for v in sorted(names, key=int)})
    return found


def _rows(path: Path) -> list[tuple[str, str]]:
    lines = read_text(path).splitlines()
    # A spreadsheet may have saved it again with its own separator.
    header = next((line for line in lines if "pixel value" in line.lower()), ",")
    separator = next((mark for mark in ";\t" if mark in header), ",")
    try:
        table, rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True)), []
    except csv.Error as error:
        raise DataError(f"Cannot read {path}: {error}.") from error
    for number, row in enumerate(table, 1):
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) == 2 and cells[0].isdecimal() and len(cells[0]) <= 3:
            rows.append((str(int(cells[0])), cells[1]))
        elif cells and (rows or cells[0][0].isdigit()):
            raise DataError(f"{path}, line {number}, is not a pixel value and a class name.")
    if not rows:
        raise DataError(f"{path} has no rows of a pixel value and a class name.")
    return rows
