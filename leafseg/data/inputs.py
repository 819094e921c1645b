"""The photos that a user names, as files or as folders."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from leafseg.data.formats.mask_folders import masks_among
from leafseg.data.photos import RAW, read_photo
from leafseg.data.walking import fold, is_picture, walk
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath

#: These count as photos only without a usual file of the same name, as a camera's RAW+JPEG has.
_UNUSUAL = {".avif", ".gif", ".jp2", ".jxl", ".pgm", ".ppm", ".psd"} | RAW


@dataclass(frozen=True)
class Photos:
    #: The folder that holds them all.
    base: Path
    #: Their paths inside it.
    names: list[str]
    #: The pictures that were left out as the masks of others.
    masks: Sequence[Path] = ()
    #: The files of their labels, where those are what is measured.
    labels: Sequence[Path] = ()

    @property
    def paths(self) -> list[Path]:
        return [self.base / name for name in self.names]


def find_photos(inputs: StrPath | Sequence[StrPath]) -> Photos:
    """Several files are sifted as a folder's are, since a shell's ``*`` names everything."""
    items = [inputs] if isinstance(inputs, (str, os.PathLike)) else inputs
    paths = [Path(os.path.abspath(Path(item).expanduser())) for item in items]  # noqa: PTH100
    for item, path in zip(items, paths, strict=True):
        if not path.exists():
            raise DataError(f"{item} does not exist.")
    if len(paths) == 1 and not paths[0].is_dir():
        return Photos(paths[0].parent, [paths[0].name])
    files = {file for path in paths for file in (walk(path) if path.is_dir() else [path])}
    photos = set(filter(is_picture, files))
    stems = {(photo.parent, fold(photo.stem)) for photo in photos}
    photos |= {
        f for f in files if f.suffix.lower() in _UNUSUAL and (f.parent, fold(f.stem)) not in stems
    }
    if not photos:
        raise DataError(f"There are no photos in {', '.join(map(str, items))}.")
    if len({path.anchor for path in paths}) > 1:
        raise UsageError("The photos are on several drives. Measure each drive's on their own.")
    base = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    masks = _masks(base, sorted(photos))
    names = sorted(photo.relative_to(base).as_posix() for photo in photos - set(masks))
    return Photos(base, names, masks)


def _masks(base: Path, pictures: list[Path]) -> list[Path]:
    """Names alone mislead, as a treatment may be called GT. So a few in each folder are opened."""
    folders = defaultdict(list)
    for path in sorted(masks_among(base, pictures)):
        folders[path.parent, path.suffix].append(path)
    flat = (own for own in folders.values() if all(map(_is_flat, own[:: len(own) // 3 + 1])))
    return [path for own in flat for path in own]


def _is_flat(path: Path) -> bool:
    """Whether a few colours make up most of what is not the commonest one."""
    try:
        sample = read_photo(path)[0].resize((128, 128), Image.Resampling.NEAREST)
    except DataError:
        return False
    _, *counts = sorted((count for count, _ in sample.getcolors(128**2) or []), reverse=True)
    return sum(counts[:8]) >= 0.6 * sum(counts)
