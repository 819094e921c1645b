"""List the files of a folder, without what leafseg itself wrote there."""

import os
import re
import unicodedata
from pathlib import Path

HEIC = {".heic", ".heif"}
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"} | HEIC
#: A file that marks a folder as leafseg's output. It holds the name of what wrote it.
OUTPUT_MARK = ".leafseg-output"
#: In a folder of results: what a rerun needs, and the predictions as labels to correct.
RESULTS_STATE, PREDICTED_LABELS = ".leafseg-results", "labelme"
# A dot before a digit starts a dose, as in ".5 mM".
_HIDDEN_FOLDER = re.compile(r"\.\D|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume .*|lost\+found)$")


def fold(text: str) -> str:
    """A file name without the differences that copying between systems brings."""
    return unicodedata.normalize("NFC", text).casefold()


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def owner(folder: Path) -> str | None:
    """What a folder is the output of, if anything."""
    mark = folder / OUTPUT_MARK
    return mark.read_text(encoding="utf-8", errors="replace") if mark.is_file() else None


def walk(folder: Path, labels: bool = False) -> list[Path]:
    """Every file under a folder, sorted, without hidden files and leafseg's own output.

    With ``labels``, predicted labels count where the user chose them: by naming their folder of
    results, or by moving them out of it.
    """

    def is_output(here: Path) -> bool:
        chosen = labels and (here.parent == folder or not (here.parent / RESULTS_STATE).exists())
        return here != folder and not (chosen and owner(here) == PREDICTED_LABELS)

    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        here = Path(parent)
        if here.resolve() in seen or (OUTPUT_MARK in names and is_output(here)):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(f for f in folders if not _HIDDEN_FOLDER.match(f))
        found += [here / name for name in names if name[0] != "."]
    return sorted(found)


def _fail(error: OSError) -> None:
    """os.walk would pass over a folder that it may not read, and so over its photos."""
    raise error
