"""A run's record of its photos. It reopens them without a survey, and tells what was trained on."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from leafseg.classes import Classes
from leafseg.data.dataset import LeafDataset
from leafseg.data.formats import discover
from leafseg.data.formats.base import Sample
from leafseg.data.survey import Record, fold_records, locate
from leafseg.data.twins import copies_among
from leafseg.errors import DataError, UsageError
from leafseg.files import read_json, replacing, write_text

SPLIT_FILE, THUMBNAILS = "split.json", "thumbnails.zip"


def _file_sizes(sample: Sample) -> list[int]:
    return [p.stat().st_size if p.exists() else 0 for p in (sample.path, sample.annotation.path)]


def write_record(folder: Path, data: LeafDataset, earlier: Sequence[bytes]) -> None:
    """``earlier`` is what the starting model was trained on, which this run passes on."""
    fields = ("split", "group", "seen", "shape", "pixels")
    lines = [
        f"{json.dumps(r.name)}: "
        + json.dumps({key: getattr(r, key) for key in fields} | {"bytes": _file_sizes(r.sample)})
        for r in data.records
    ]
    write_text(folder / SPLIT_FILE, "{\n" + ",\n".join(lines) + "\n}\n")
    with replacing(folder / THUMBNAILS) as temporary, ZipFile(temporary, "w") as archive:
        own = (record.thumbnail for record in data.records if record.split == "train")
        for i, thumbnail in enumerate(dict.fromkeys((*earlier, *own))):
            archive.writestr(f"{i}.jpg", thumbnail)


def training_thumbnails(model: Any) -> list[bytes]:
    """Of the photos that a model was trained on. Empty unless it was loaded from a run's folder."""
    place = model.pretrained_cfg.get("folder")
    if not place or not ((folder := Path(place)) / THUMBNAILS).is_file():
        return []
    try:
        with ZipFile(folder / THUMBNAILS) as archive:
            return [archive.read(name) for name in archive.namelist()]
    except BadZipFile as error:
        raise DataError(f"{folder / THUMBNAILS} is damaged: {error}.") from error


def mark_seen(data: LeafDataset, originals: Sequence[bytes]) -> LeafDataset:
    copies = copies_among([record.thumbnail for record in data.records], originals)
    groups = {record.group for record, copy in zip(data.records, copies, strict=True) if copy}
    return data.subset([replace(record, seen=record.group in groups) for record in data.records])


def validate_on_unseen(data: LeafDataset) -> LeafDataset:
    """Draw val again from photos that are new to the model. A val split that was given stays."""
    val = [record for record in data.records if record.split == "val"]
    unseen = [record for record in data.records if record.split != "test" and not record.seen]
    if not unseen or not any(r.seen for r in val) or any(r.sample.split == "val" for r in val):
        return data
    folds = fold_records(unseen, max(2, round(len(unseen) / len(val))), 0)
    chosen = {record.name for record, fold in zip(unseen, folds, strict=True) if fold == 0}
    if not chosen:
        return data
    return data.subset(
        [
            r if r.split == "test" else replace(r, split="val" if r.name in chosen else "train")
            for r in data.records
        ]
    )


def read_record(folder: Path) -> dict[str, dict[str, Any]]:
    """Each photo's ``split``, ``shape`` and so on, by name. Empty if the folder is no run."""
    return read_json(folder / SPLIT_FILE) if (folder / SPLIT_FILE).is_file() else {}


def reopen(
    folder: Path, classes: Classes, given: dict[str, Any], stored: dict[str, Any] | None
) -> LeafDataset:
    """The run's data set, from where the user says it is now, or else from where it was."""
    if isinstance(data := given["data"], LeafDataset):
        root, kind, samples = data.root, data.format, {r.name: r.sample for r in data.records}
    else:
        if stored is None and not any(given.values()):
            raise UsageError("This run was given a data set object. Give the same one to resume.")
        source = given if any(given.values()) else stored or {}
        root, images, masks = locate(source["data"], source["images"], source["masks"])
        found = discover(root, stored and stored["format"], images, masks)  # type: ignore[arg-type]
        kind = found.format
        samples = {s.name(images or root): s for s in found.samples}
    records = []
    for name, photo in read_record(folder).items():
        if name not in samples or _file_sizes(samples[name]) != photo.pop("bytes"):
            raise DataError(
                f"{name} or its labels have changed or gone since the run began, so it cannot "
                "resume. Start a new run, with this one's folder as the model."
            )
        photo |= {key: tuple(photo[key]) for key in ("shape", "pixels")}
        records.append(Record(samples[name], name, thumbnail=b"", **photo))
    if not records:
        raise DataError(f"{folder / SPLIT_FILE} is missing, so the run cannot resume.")
    return LeafDataset(root, kind, classes, records)
