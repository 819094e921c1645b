"""Pascal VOC, and CVAT's mask export, which has the same layout."""

import re
from dataclasses import replace
from pathlib import Path

from leafseg.classes import Class, Classes, name_key, plain_role
from leafseg.data.formats import mask_folders
from leafseg.data.formats.base import Found, Problem, register_format, split_of
from leafseg.data.walking import fold, is_picture
from leafseg.errors import DataError
from leafseg.files import read_text

_VOID = ("255", "#e0e0c0")  # VOC's border around objects, as an index and as a colour


@register_format("voc", "CVAT or VOC", order=40)
def read(root: Path, files: list[Path]) -> Found | None:
    if not any("segmentationclass" in map(fold, p.relative_to(root).parts) for p in files):
        return None
    if (found := mask_folders.read(root, files)) is None:
        return None
    found.format = "Pascal VOC"
    if tables := [path for path in files if fold(path.name) == "labelmap.txt"]:
        found.format = "Pascal VOC or CVAT masks"
        found.classes = _read_labelmap(tables[0])

    splits: dict[str, str] = {}
    lists = [p for p in files if [*map(fold, p.parts[-3:-1])] == ["imagesets", "segmentation"]]
    for path in sorted(lists, key=lambda path: fold(path.stem) == "trainval"):
        if not (split := split_of([path.stem])):
            continue
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            name = fold(line.strip('"').replace("\\", "/"))
            name = name.rpartition(".")[0] if is_picture(Path(name)) else name
            first = splits.setdefault(name, split)
            if first != split and fold(path.stem) != "trainval":
                message = f"{line} is listed for both {first} and {split}, and is used for {first}."
                found.problems.append(Problem("split", message))
    found.samples = [
        replace(sample, split=splits.get(_listed_name(sample.annotation.path), sample.split))
        for sample in found.samples
    ]
    return found


def _listed_name(mask: Path) -> str:
    return fold(mask.with_suffix("").as_posix()).rpartition("segmentationclass/")[2]


def _read_labelmap(path: Path) -> Classes:
    """Lines of ``name:R,G,B::``. A one-channel mask holds the number of the line."""
    rows = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        match = re.fullmatch(
            r"([^:]+?)\s*:\s*(?:(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3}))?\s*(?::[^:]*){0,2}", line
        )
        if not match or any(int(part or 0) > 255 for part in match.groups()[1:]):
            raise DataError(f"{path}, line {number}, is not of the form name:R,G,B::")
        colour = ("#" + bytes(map(int, match.groups()[1:])).hex(),) if match[2] else ()
        rows.append((match[1], colour))
    # The exporter numbers the background 0 wherever it is listed, and adds it if it is not.
    rows.sort(key=lambda row: plain_role(row[0]) != "background")
    if not rows or plain_role(rows[0][0]) != "background":
        black = ("#000000",)
        rows.insert(0, ("background", () if black in dict(rows).values() else black))
    entries, ignored = [], []
    for index, (name, colour) in enumerate(rows):
        if name_key(name) in ("ignore", "ignored", "void"):
            ignored += [*colour, str(index)]
        else:
            entries.append(Class(name, plain_role(name), (*colour, str(index))))
    taken = {value for entry in entries for value in entry.values}
    return Classes(
        tuple(entries), tuple(dict.fromkeys([*ignored, *(v for v in _VOID if v not in taken)]))
    )
