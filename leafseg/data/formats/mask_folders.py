"""Photos and mask pictures that pair by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from leafseg.data.formats.base import (
    MASK_WORDS,
    PHOTO_WORDS,
    Found,
    Sample,
    folders,
    register_format,
    split_of,
    words,
)
from leafseg.data.formats.mask_file import MaskFile
from leafseg.data.walking import fold, is_picture, walk

_SUFFIX = re.compile(r"[ _.-](masks?|labels?|pseudo|gt|seg|segmentation|annot|annotation)$")
# Folders of pictures that are neither photos nor class masks.
_OTHER_WORDS = {"object", "visualization", "visualisation", "viz", "overlay", "overlays"}


@dataclass(frozen=True)
class _File:
    path: Path
    stem: str
    place: tuple[str, ...]

    @property
    def split(self) -> str | None:
        return split_of(self.place)

    def topic(self) -> frozenset[str]:
        """What its folders say besides "images" or "masks": the split, the disease."""
        return frozenset(w for name in self.place for w in words(name)) - MASK_WORDS - PHOTO_WORDS

    def outer_topic(self) -> frozenset[str]:
        """The same without the wording of those folders, as in original_images, binary_mask."""
        outer = [name for name in self.place if _kind(name) is None]
        return frozenset([self.split or "", *(w for name in outer for w in words(name))]) - {""}


def _kind(folder: str) -> str | None:
    found = set(words(folder))
    if found & _OTHER_WORDS and (len(found) == 1 or found & MASK_WORDS):
        return "other"
    return "mask" if found & MASK_WORDS else "photo" if found & PHOTO_WORDS else None


def _mask(path: Path, root: Path) -> _File:
    stem = _SUFFIX.sub("", fold(path.stem))
    stem = Path(stem).stem if is_picture(Path(stem)) else stem  # a.jpg.png
    return _File(path, stem, folders(path, root))


def _photo(path: Path, root: Path) -> _File:
    return _File(path, fold(path.stem), folders(path, root))


@register_format("masks", "mask folders", order=90)
def read(root: Path, files: list[Path]) -> Found | None:
    photos, masks = [], []
    pictures = [path for path in files if is_picture(path)]
    # A folder such as "segmentation" may hold photos beside their masks: a.jpg and a_mask.png.
    beside = {(p.parent, _mask(p, root).stem) for p in pictures if _SUFFIX.search(fold(p.stem))}
    for path in pictures:
        kind = next(filter(None, map(_kind, reversed(folders(path, root)))), "photo")
        if kind == "other":
            continue
        if _SUFFIX.search(fold(path.stem)) or (
            kind == "mask" and (path.parent, fold(path.stem)) not in beside
        ):
            masks.append(_mask(path, root))
        else:
            photos.append(_photo(path, root))
    return _pair(photos, masks) if masks else None


def masks_among(root: Path, pictures: list[Path]) -> set[Path]:
    """The pictures that are named or placed as the mask of another."""
    found = read(root, pictures)
    return {sample.annotation.path for sample in found.samples} if found else set()


def read_given(images: Path, masks: Path) -> Found:
    """Pair the pictures of two folders that the user named. One may lie inside the other."""
    photo_paths = {path for path in walk(images) if is_picture(path)}
    mask_paths = {path for path in walk(masks) if is_picture(path)}
    if images == masks:
        mask_paths = {path for path in mask_paths if _SUFFIX.search(fold(path.stem))}
    if images != masks and images.is_relative_to(masks):
        mask_paths -= photo_paths
    return _pair(
        [_photo(path, images) for path in sorted(photo_paths - mask_paths)],
        [_mask(path, masks) for path in sorted(mask_paths)],
    )


def _pair(photos: list[_File], masks: list[_File]) -> Found:
    """Pair by stem and folders, strictly at first and then more loosely, where it is unique."""
    found = Found("mask folders")
    keys: list[Callable[[_File], Hashable]] = [_File.topic, _File.outer_topic, lambda file: None]
    pairs: dict[_File, _File] = {}
    for key in keys:
        groups: dict[Hashable, tuple[list[_File], list[_File]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((photos, masks)):
            for file in files:
                groups[file.stem, key(file)][side].append(file)
        for own_photos, own_masks in groups.values():
            if len(own_photos) == len(own_masks) == 1 and _compatible(*own_photos, *own_masks):
                pairs[own_photos[0]] = own_masks[0]
        taken = set(pairs.values())
        photos = [file for file in photos if file not in pairs]
        masks = [file for file in masks if file not in taken]
    for own_photos, own_masks in groups.values():
        if own_photos and own_masks and len(own_photos) + len(own_masks) > 2:
            names = ", ".join(str(file.path) for file in own_photos + own_masks)
            found.fail(f"It is not clear which mask belongs to which photo among {names}.")
    found.samples = [
        Sample(photo.path, MaskFile(mask.path), photo.split or mask.split)
        for photo, mask in sorted(pairs.items(), key=lambda pair: pair[0].path)
    ]
    found.leave_out((file.path for file in photos), "mask")
    found.leave_out((file.path for file in masks), "photo")
    return found


def _compatible(photo: _File, mask: _File) -> bool:
    """False for rust/1.jpg and scab/1.png, which merely share a number."""
    ours, theirs = photo.outer_topic(), mask.outer_topic()
    return ours <= theirs or theirs <= ours
