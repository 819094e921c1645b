"""From a photo to a model's input. Training, scoring and prediction all come through here."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from leafseg.data.photos import PhotoLike, Shape, read_photo, to_levels
from leafseg.errors import DataError

GRID = 32


class Decoded(NamedTuple):
    #: One RGB picture, or one grey picture for each of a model's channels, from `to_levels`.
    bands: list[Image.Image]
    #: Of the upright photo, which may be larger than the pictures.
    shape: Shape

    @property
    def picture(self) -> Image.Image:
        """For the eye: the first three channels in colour, or else the first in grey."""
        if len(self.bands) > 2:
            return Image.merge("RGB", [band.convert("L") for band in self.bands[:3]])
        return self.bands[0] if self.bands[0].mode == "RGB" else self.bands[0].convert("RGB")


@dataclass(frozen=True)
class Preprocessing:
    """Resize to about ``size`` x ``size`` pixels, keeping the aspect ratio, and normalise."""

    size: int = 512
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    #: For a model that takes one height and width only: photos are fitted inside that instead.
    fixed: Shape | None = None

    @classmethod
    def of(cls, model: Any) -> "Preprocessing":
        """What a model's ``pretrained_cfg`` asks for; the defaults for a module without one."""
        cfg = getattr(model, "pretrained_cfg", None)
        if not isinstance(cfg, Mapping):
            return cls()
        size = round(math.prod(cfg["input_size"][-2:]) ** 0.5)
        mean, std = (tuple(map(float, cfg[key])) for key in ("mean", "std"))
        return cls(size, mean, std, cfg.get("fixed_shape"))

    def shape(self, photo: Shape) -> Shape:
        """The input's height and width for a photo: multiples of 32, so nothing is padded."""
        if self.fixed:
            scale = min(self.fixed[0] / photo[0], self.fixed[1] / photo[1])
            return max(1, round(photo[0] * scale)), max(1, round(photo[1] * scale))
        scale = self.size / math.sqrt(photo[0] * photo[1])
        # A sliver of a photo would otherwise ask for an endless input.
        scale = min(scale, 16 * self.size / max(photo))
        height, width = (max(1, round(side * scale / GRID)) * GRID for side in photo)
        return height, width

    def read(self, photo: PhotoLike, whole: bool = False) -> Decoded:
        """Unless ``whole``, a JPEG is decoded no larger than the model needs."""
        channels = len(self.mean)
        array = np.atleast_3d(photo) if isinstance(photo, np.ndarray) else np.empty(0)
        if channels != 3 and array.size and array.shape[2:] == (channels,):
            bands = [Image.fromarray(to_levels(array[..., i])) for i in range(channels)]
            return Decoded(bands, (array.shape[0], array.shape[1]))
        if channels in (1, 3):
            needed = None if whole else math.prod(self.fixed or (self.size,) * 2)
            image, shape = read_photo(photo, needed)
            return Decoded([image if channels == 3 else image.convert("L")], shape)
        raise DataError(
            f"This model takes {channels} channels, so give it a height x width x {channels} "
            "array. Photo files are read as RGB."
        )

    def resize(self, photo: PhotoLike | Decoded) -> tuple[np.ndarray, Shape]:
        """HWC levels from 0 to 255 at the input shape, and the photo's upright shape."""
        bands, shape = photo if isinstance(photo, Decoded) else self.read(photo)
        size = self.shape(shape)[::-1]
        return as_array(band.resize(size, Image.Resampling.BILINEAR) for band in bands), shape

    def normalise(self, pixels: np.ndarray | Tensor) -> Tensor:
        """(..., H, W, C) from 0 to 255, to float (..., C, H, W)."""
        x = torch.as_tensor(pixels)
        mean, std = (255 * torch.tensor(v, device=x.device) for v in (self.mean, self.std))
        return x.to(torch.float32, copy=True).sub_(mean).div_(std).movedim(-1, -3)

    def __call__(self, photo: PhotoLike | Decoded) -> tuple[Tensor, Shape]:
        """The (C, H, W) input for a photo, and the photo's own upright height and width."""
        pixels, full = self.resize(photo)
        return self.normalise(pixels), full


def as_array(bands: Iterable[Image.Image]) -> np.ndarray:
    return np.dstack([np.asarray(band) for band in bands])


def resize_mask(mask: np.ndarray, shape: Shape) -> np.ndarray:
    """Class ids at another size: never blended, and sampled at pixel centres."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(shape, mask.shape, strict=True)
    )
    return mask.take(rows, 0).take(columns, 1)


def fit_inside(
    pixels: np.ndarray, mask: np.ndarray, shape: Shape, fill: int
) -> tuple[np.ndarray, np.ndarray]:
    """Scale a photo and its mask to fit a shape. The rest is grey, and ``fill`` in the mask."""
    scale = min(shape[0] / mask.shape[0], shape[1] / mask.shape[1])
    height, width = (max(1, round(side * scale)) for side in mask.shape)
    if (height, width) != mask.shape:
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        pixels = np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=method))
        mask = resize_mask(mask, (height, width))
    rest = (0, shape[0] - height), (0, shape[1] - width)
    return (
        np.pad(pixels, (*rest, (0, 0)), constant_values=128),
        np.pad(mask, rest, constant_values=fill),
    )
