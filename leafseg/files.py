"""Reads that name their file when they fail, and writes that are never left half done."""

import hashlib
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leafseg.errors import DataError

StrPath = str | os.PathLike[str]

_COMMITTED = ".committed"


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` once it is written."""
    with suppress(FileExistsError):  # a file in the folder's place fails below, and says so
        path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        _flush(temporary)
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):  # name what the user knows
            shown = path.parent if path.name[0] == "." else path
            raise OSError(error.errno, error.strerror, str(shown)) from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def is_temporary(path: Path) -> bool:
    """Whether `replacing` made it. A process that is killed leaves such files behind."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}(\.\w+)?", path.name))


def digest_of(path: Path, size: int = sys.maxsize) -> str | None:
    """A hash of a file's content, or of its first bytes. None if it cannot be read."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(min(1 << 20, size - file.tell())):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files replace their namesakes in ``folder``, all or none.

    One rename commits them. If the process dies while they move into place, `current` still
    finds the whole new set, and the next write finishes the move.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _move_committed(folder)
    staging = folder / f".staging-{uuid.uuid4().hex}"
    staging.mkdir()
    try:
        yield staging
        for path in staging.iterdir():
            _flush(path)
        staging.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_committed(folder)


def current(folder: Path, name: str) -> Path:
    """Where to read a file that `replacing_together` writes."""
    committed = folder / _COMMITTED / name
    return committed if committed.exists() else folder / name


def _move_committed(folder: Path) -> None:
    committed = folder / _COMMITTED
    if committed.is_dir():
        for path in list(committed.iterdir()):
            path.replace(folder / path.name)
        committed.rmdir()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"Cannot read {path} as UTF-8 text: {error}.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"Cannot read {path} as UTF-8 JSON: {error}.") from error
