"""`open_dataset`, and the torch Dataset that it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import tv_tensors

from leafseg.classes import IGNORE, Classes, ClassesLike
from leafseg.data.formats.base import Problem
from leafseg.data.photos import Shape, read_photo
from leafseg.data.preprocessing import Preprocessing, fit_inside, resize_mask
from leafseg.data.splits import SPLITS
from leafseg.data.survey import Record, survey
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath

Transform = Callable[[Any, Any], tuple[Any, Any]]


@dataclass(eq=False)
class LeafDataset(Dataset[tuple[Tensor, Tensor]]):
    """Items are a normalised float (3, H, W) image and int64 (H, W) class ids, 255 to ignore.

    All items have one shape, so a plain DataLoader batches them. A photo of another aspect
    ratio than most is padded with ignored pixels.
    """

    root: Path
    format: str
    classes: Classes
    records: Sequence[Record] = field(repr=False)
    #: What `leafseg check` would warn of.
    problems: Sequence[Problem] = field(default=(), repr=False)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    #: Called with a uint8 ``tv_tensors.Image`` and a ``tv_tensors.Mask``, before normalising.
    transform: Transform | None = None

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        pixels, ids = fit_inside(*self.resized(index), self.shape, IGNORE)
        image, mask = torch.from_numpy(pixels), torch.from_numpy(ids)
        if self.transform is not None:
            image, mask = self.transform(
                tv_tensors.Image(image.movedim(-1, 0)), tv_tensors.Mask(mask)
            )
            if image.dtype != torch.uint8:
                raise UsageError("The transform must keep the image uint8; it is normalised after.")
            image, mask = image.as_subclass(Tensor).movedim(0, -1), mask.as_subclass(Tensor)
        return self.preprocessing.normalise(image).contiguous(), mask.long()

    @cached_property
    def shape(self) -> Shape:
        """The input shape of the photo with the median aspect ratio."""
        shapes = sorted((r.shape for r in self.records), key=lambda shape: shape[0] / shape[1])
        return self.preprocessing.shape(shapes[len(shapes) // 2])

    @property
    def pixels(self) -> np.ndarray:
        """For each class, its pixels in all the photos."""
        return np.sum([record.pixels for record in self.records], 0)

    @property
    def splits(self) -> dict[str, int]:
        """The number of photos in each split that has any."""
        counts = {name: sum(r.split == name for r in self.records) for name in SPLITS}
        return {name: count for name, count in counts.items() if count}

    def split(self, name: str) -> "LeafDataset":
        """The photos of ``train``, ``val``, ``test`` or ``all``."""
        name = {"valid": "val", "validation": "val"}.get(name, name)
        records = [r for r in self.records if name in ("all", r.split)]
        # An export that is all "test" is split for training, and is still "test" as a whole.
        records = records or [r for r in self.records if r.sample.split == name]
        if not records:
            raise DataError(f"{self.root} has no {name!r} split, only {', '.join(self.splits)}.")
        return self.subset(records)

    def subset(self, records: Sequence[Record]) -> "LeafDataset":
        return replace(self, records=records)

    def spread(self, count: int) -> "LeafDataset":
        """About ``count`` photos from all over the set, with at least one of every class."""
        chosen = set(np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int))
        pixels = np.array([record.pixels for record in self.records])
        chosen |= set(pixels.argmax(0)[~pixels[list(chosen)].any(0) & pixels.any(0)])
        return self.subset([self.records[i] for i in sorted(chosen)])

    def photo(self, index: int) -> np.ndarray:
        """The upright photo as uint8 RGB, at its own size."""
        return np.asarray(read_photo(self.records[index].sample.photo)[0])

    def mask(self, index: int) -> np.ndarray:
        """uint8 class ids at the photo's own size."""
        record = self.records[index]
        return record.sample.annotation.draw(record.shape, self.classes)[0]

    def resized(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The photo as uint8 and its mask, at the shape in which a model sees that photo."""
        pixels, _ = self.preprocessing.resize(self.records[index].sample.photo)
        return pixels, resize_mask(self.mask(index), (pixels.shape[0], pixels.shape[1]))


def open_dataset(
    data: StrPath | None = None,
    split: str = "all",
    *,
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    seed: int = 0,
    size: int | None = None,
    model: Any = None,
    transform: Transform | None = None,
) -> LeafDataset:
    """Open an export of a labelling tool. Every file is checked, and all bad ones are named.

    Args:
        data: The export's folder.
        split: ``train``, ``val``, ``test`` or ``all``.
        images, masks: Folders to pair by file name, for a layout that is not recognised.
        classes: Names and roles, in place of the folder's ``classes.yaml``.
        format: Which annotations to read, where a folder has several kinds.
        seed: Decides the validation photos, where the export has none.
        size: Items have about ``size`` x ``size`` pixels; by default the model's size, or 512.
        model: Prepare items as this model expects them.
        transform: A torchvision v2 transform of image and mask.
    """
    found = survey(data, images=images, masks=masks, classes=classes, format=format, seed=seed)
    found.require_usable()
    preprocessing = Preprocessing.of(model)
    if size is not None:
        preprocessing = replace(preprocessing, size=size)
    return LeafDataset(
        found.root,
        found.format,
        found.classes,
        found.records,
        found.problems,
        preprocessing,
        transform,
    ).split(split)
