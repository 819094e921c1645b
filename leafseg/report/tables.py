"""Tables as CSV and as text."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from leafseg.files import replacing


def cell(value: Any) -> Any:
    """A value as it is written. An apostrophe keeps spreadsheets from running text."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return "" if value is None else value


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Columns come in the order in which the rows first have them."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    text = buffer.getvalue()
    with replacing(path) as temporary:
        # Excel needs the byte order mark to read anything but ASCII.
        temporary.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def percent(value: float | None) -> str:
    """A score from 0 to 1, as papers print it."""
    return "n/a" if value is None or math.isnan(value) else f"{100 * value:.1f}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns, which no terminal's width cuts short."""
    lines = [list(header), *([str(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )
