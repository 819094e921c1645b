"""From a photo to a model's input. Training, scoring and prediction all come through here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from leafseg.data.photos import PhotoLike, Shape, read_photo, to_uint8
from leafseg.errors import DataError

GRID = 32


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
        fixed = cfg.get("fixed_shape")
        return cls(cfg["input_size"][-1], tuple(cfg["mean"]), tuple(cfg["std"]), fixed)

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

    def resize(self, photo: PhotoLike) -> tuple[np.ndarray, Shape]:
        """The photo as uint8 HWC at its input shape, and its own upright height and width."""
        channels = len(self.mean)
        if channels in (1, 3):
            image, full = read_photo(photo, math.prod(self.fixed or (self.size,) * 2))
            bands = [image if channels == 3 else image.convert("L")]
        elif isinstance(photo, np.ndarray) and photo.shape[2:] == (channels,):
            full = photo.shape[0], photo.shape[1]
            bands = [Image.fromarray(band) for band in np.moveaxis(to_uint8(photo), 2, 0)]
        else:
            raise DataError(
                f"This model takes {channels} channels, so give it a height x width x {channels} "
                "array. Photo files are read as RGB."
            )
        size = self.shape(full)[::-1]
        resized = [np.asarray(band.resize(size, Image.Resampling.BILINEAR)) for band in bands]
        return np.dstack(resized), full

    def normalise(self, pixels: np.ndarray | Tensor) -> Tensor:
        """uint8 (..., H, W, C) to float (..., C, H, W)."""
        x = torch.as_tensor(pixels)
        mean, std = (255 * torch.tensor(v, device=x.device) for v in (self.mean, self.std))
        return x.float().sub_(mean).div_(std).movedim(-1, -3)

    def __call__(self, photo: PhotoLike) -> tuple[Tensor, Shape]:
        """The (C, H, W) input for a photo, and the photo's own upright height and width."""
        pixels, full = self.resize(photo)
        return self.normalise(pixels), full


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
