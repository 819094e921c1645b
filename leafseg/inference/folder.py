"""Predict for files and folders, and write masks, overlays and a table."""

import csv
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from leafseg.data.formats.base import fold
from leafseg.data.parallel import prefetch
from leafseg.data.photos import OUTPUT_MARK, is_picture, walk
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath, replacing
from leafseg.inference.predictor import Predictor
from leafseg.progress import progress_bar
from leafseg.report.overlay import mask_picture
from leafseg.report.tables import cell, write_csv

Row = dict[str, Any]
TABLE = "results.csv"


def find_photos(inputs: Sequence[StrPath]) -> dict[str, Path]:
    """Each photo by its path below the folder that all the inputs share."""
    paths = [Path(os.path.abspath(Path(item).expanduser())) for item in inputs]  # noqa: PTH100
    for item, path in zip(inputs, paths, strict=True):
        if not path.exists():
            raise DataError(f"{item} does not exist.")
    photos = [
        p for path in paths for p in (filter(is_picture, walk(path)) if path.is_dir() else [path])
    ]
    if not photos:
        raise DataError(f"There are no photos in {', '.join(map(str, inputs))}.")
    base = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    return {photo.relative_to(base).as_posix(): photo for photo in photos}


def predict_photos(
    predictor: Predictor, photos: dict[str, Path], out: Path, *, overwrite: bool = False
) -> list[Row]:
    """Write ``results.csv``, ``masks/`` and ``overlays/``, and return the table's rows.

    A photo that cannot be read gets a row with an ``error``, and the rest go on.
    """
    stems = _output_stems(list(photos))
    _claim(out, photos, stems, overwrite)

    def prepare(name: str) -> tuple[str, Any]:
        try:
            return name, predictor.preprocessing(photos[name])
        except DataError as error:
            return name, error

    def write(item: tuple[str, Any]) -> Row:
        name, result = item
        if isinstance(result, DataError):
            return {"image": name, "severity_percent": None, "error": str(result)}
        files = _files(stems[name])
        with replacing(out / files["mask"]) as temporary:
            mask_picture(result.mask, result.classes).save(temporary, compress_level=3)
        with replacing(out / files["overlay"]) as temporary:
            result.overlay().save(temporary, quality=90)
        return {
            "image": name,
            "severity_percent": result.severity,
            "lesion_count": len(result.lesions) if result.classes.ids("lesion") else None,
            **{f"pixels_{key}": area for key, area in result.areas.items()},
            **files,
            "precision": result.precision,
            "note": result.note,
            "error": None,
        }

    results = (
        (name, ready if isinstance(ready, DataError) else predictor.finish(photos[name], *ready))
        for name, ready in prefetch(prepare, photos)
    )
    rows: list[Row] = []
    try:
        with progress_bar() as bar:
            for row in bar.track(prefetch(write, results), len(photos), description="Predicting"):
                rows.append(row)
    finally:  # an interrupted run still leaves the table of what it did
        if rows:
            fullest: Row = max(rows, key=len)
            columns = dict.fromkeys(fullest)
            write_csv(out / TABLE, [columns | row for row in rows])
    return rows


def _files(stem: str) -> dict[str, str]:
    return {"mask": f"masks/{stem}.png", "overlay": f"overlays/{stem}.jpg"}


def _output_stems(names: list[str]) -> dict[str, str]:
    """``a`` for ``a.jpg``, and longer names only where two photos would otherwise share one."""
    stems = {name: str(PurePosixPath(name).with_suffix("")) for name in names}
    counts = Counter(map(fold, stems.values()))
    taken: set[str] = set()
    for name, stem in stems.items():
        stem = stem if counts[fold(stem)] == 1 else name
        while fold(stem) in taken:
            stem += "_"
        taken.add(fold(stem))
        stems[name] = stem
    return stems


def _claim(out: Path, photos: dict[str, Path], stems: dict[str, str], overwrite: bool) -> None:
    """Make the output folders, unless that would replace what a rerun does not make again."""
    folders = [out / "masks", out / "overlays"]
    ours = all((folder / OUTPUT_MARK).exists() for folder in folders)
    for path in [*folders, out / TABLE]:
        if not ours and (path.is_file() or any(p.name != OUTPUT_MARK for p in path.glob("*"))):
            raise UsageError(f"{path} was not written by leafseg predict. Choose another --out.")
    places = [folder.resolve() for folder in folders]
    if any(photo.resolve().is_relative_to(place) for photo in photos.values() for place in places):
        raise UsageError(f"Some of the photos are results in {out}. Choose another --out.")
    if (out / TABLE).exists() and not overwrite:
        with (out / TABLE).open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = list(csv.DictReader(file))
        written = {value for row in rows for value in (row.get("mask"), row.get("overlay"))}
        for name in (name for stem in stems.values() for name in _files(stem).values()):
            if name not in written and (out / name).exists():
                raise UsageError(f"{out / name} is not in {TABLE}. Give --overwrite to replace it.")
        if not {row.get("image") for row in rows} <= {cell(name) for name in photos}:
            raise UsageError(
                f"{out} holds the results of other photos. Choose another --out, or give "
                "--overwrite to replace the table."
            )
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OUTPUT_MARK).touch()
