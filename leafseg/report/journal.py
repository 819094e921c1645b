"""What is known of each measured photo, kept on disk as it comes so that memory stays flat."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leafseg.files import replacing


@dataclass(frozen=True)
class Entry:
    name: str
    #: Of the photo's content. None for a photo that could not be measured.
    digest: str | None
    #: The path of its pictures inside each folder, without a suffix.
    stem: str
    #: Its row of the main table.
    row: dict[str, Any]
    #: Its lines in each table.
    lines: dict[str, str]
    #: Each leaf's x and y as shares of the photo, and its severity.
    leaves: list[list[Any]] = field(default_factory=list)
    #: Whether it was written as a Labelme file too.
    labelme: bool = False

    def line(self) -> bytes:
        return json.dumps(vars(self)).encode() + b"\n"


class Journal:
    """One file of JSON lines for each process, so that none waits for another."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, entry: Entry, rank: int) -> None:
        with (self.folder / f"{rank}.jsonl").open("ab") as file:
            file.write(entry.line())

    def entries(self) -> Iterator[Entry]:
        """In the order of their names. A line that a crash cut short is passed over."""
        with ExitStack() as stack:
            places = {}
            for path in sorted(self.folder.glob("[0-9]*.jsonl")):
                file, offset = stack.enter_context(path.open("rb")), 0
                for line in file:
                    if entry := _parse(line):
                        places[entry.name] = file, offset
                    offset += len(line)
            for _, (file, offset) in sorted(places.items()):
                file.seek(offset)
                yield Entry(**json.loads(file.readline()))

    def replace(self, entries: Iterable[Entry]) -> None:
        first = self.folder / "0.jsonl"
        with replacing(first) as temporary, temporary.open("wb") as file:
            file.writelines(entry.line() for entry in entries)
        for path in set(self.folder.glob("*.jsonl")) - {first}:
            path.unlink()


def _parse(line: bytes) -> Entry | None:
    try:
        return Entry(**json.loads(line))
    except (ValueError, TypeError):
        return None
