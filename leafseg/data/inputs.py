"""The photos that a user names, as files or as folders."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leafseg.data.formats.mask_folders import masks_among
from leafseg.data.walking import is_picture, walk
from leafseg.errors import DataError
from leafseg.files import StrPath

_LOSSY = {".jpg", ".jpeg", ".heic", ".heif"}


@dataclass(frozen=True)
class Photos:
    #: The folder that holds them all.
    base: Path
    #: Their paths inside it.
    names: list[str]
    #: How many pictures were left out as the masks of others.
    masks: int = 0

    @property
    def paths(self) -> list[Path]:
        return [self.base / name for name in self.names]


def find_photos(inputs: StrPath | Sequence[StrPath]) -> Photos:
    items = [inputs] if isinstance(inputs, (str, os.PathLike)) else inputs
    photos, folders, masks = [], [], 0
    for item in items:
        path = Path(os.path.abspath(Path(item).expanduser()))  # noqa: PTH100
        if path.is_dir():
            pictures = list(filter(is_picture, walk(path)))
            # a_label.jpg is more likely a photo of the pot's label than a mask.
            labels = {p for p in masks_among(path, pictures) if p.suffix.lower() not in _LOSSY}
            photos += [picture for picture in pictures if picture not in labels]
            masks += len(labels)
        elif path.exists():
            photos.append(path)
        else:
            raise DataError(f"{item} does not exist.")
        folders.append(path if path.is_dir() else path.parent)
    if not photos:
        raise DataError(f"There are no photos in {', '.join(map(str, items))}.")
    base = Path(os.path.commonpath(folders))
    return Photos(base, sorted({photo.relative_to(base).as_posix() for photo in photos}), masks)
