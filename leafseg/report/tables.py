"""Tables as CSV and as text."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from leafseg.files import replacing


def cell(value: Any) -> Any:
    """A value as it is written. An apostrophe keeps spreadsheets from running text."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return "" if value is None else value


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(cell, row) for row in rows)
    return buffer.getvalue()


def open_csv(path: Path, mode: str, only_ascii: bool) -> IO[str]:
    """Excel needs a byte order mark to read anything but ASCII. Others are better without one."""
    encoding = "utf-8" if only_ascii else "utf-8-sig"
    return path.open(mode, encoding=encoding, errors="backslashreplace", newline="")


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Columns come in the order in which the rows first have them."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = csv_lines([columns, *(map(row.get, columns) for row in rows)])
    with replacing(path) as temporary, open_csv(temporary, "w", text.isascii()) as file:
        file.write(text)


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
