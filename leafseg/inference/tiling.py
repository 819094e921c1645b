"""Logits of a large photo from blended tiles, one band of rows at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from leafseg.data.photos import Shape
from leafseg.data.preprocessing import GRID, Decoded, Preprocessing, as_array
from leafseg.models.base import crop, pad_to_multiple
from leafseg.ops import upsample_argmax

OVERLAP = 0.25
#: Where the whole photo's chance of background stays past one of these, it overrules the tiles.
SURE_TISSUE, SURE_BACKGROUND = 0.2, 0.98
#: How far around a pixel of the whole photo's logits that must hold.
_REACH = 2
_CERTAIN = 1e4


@dataclass(frozen=True)
class Context:
    """What the whole photo shows. From inside one tile, a leaf's outline may be out of sight."""

    background: int
    #: 1 where it is surely background, -1 where it surely is not, and else 0.
    verdict: Tensor

    @classmethod
    def of(cls, logits: Tensor, background: int) -> "Context":
        chance = logits.softmax(1)[:, background]
        most, least = (s * F.max_pool2d(s * chance, 2 * _REACH + 1, 1, _REACH)[0] for s in (1, -1))
        return cls(background, (least > SURE_BACKGROUND).float() - (most < SURE_TISSUE).float())

    def rows(self, top: int, bottom: int, shape: Shape) -> Tensor:
        """The verdict on some rows of the photo at another size."""
        y, x = (
            (2 * torch.arange(*span) + 1) * old // (2 * new)
            for span, old, new in zip(
                ((top, bottom), (0, shape[1])), self.verdict.shape, shape, strict=True
            )
        )
        return self.verdict[y][:, x]


class Tiles:
    """Squares of about ``side`` pixels, each shrunk by a whole factor to about the model's size."""

    def __init__(self, photo: Decoded, side: int, preprocessing: Preprocessing) -> None:
        self.photo, self.preprocessing = photo, preprocessing
        fixed = preprocessing.fixed
        self.zoom = max(1, round(side / (min(fixed) if fixed else preprocessing.size)))
        self.shape = -(-photo.shape[0] // self.zoom), -(-photo.shape[1] // self.zoom)
        side = max(2, round(side / self.zoom / GRID)) * GRID
        self.height, self.width = np.min(
            [(side, side), self.shape, fixed or self.shape], 0
        ).tolist()

    def bands(
        self, model: Callable[[Tensor], Tensor], count: int, context: Context | None
    ) -> Iterator[tuple[int, Tensor]]:
        """Each band's top row and its logits. A band begins with the last row of the one before."""
        tops, lefts = _starts(self.shape[0], self.height), _starts(self.shape[1], self.width)
        ramp = _ramp(self.height)[:, None] * _ramp(self.width)
        # The last plane sums the weights.
        first, sums = 0, torch.zeros(count + 1, 0, self.shape[1])
        for top, done in zip(tops, [*tops[1:], self.shape[0]], strict=True):
            bottom = top + self.height
            sums = F.pad(sums, (0, 0, 0, bottom - first - sums.shape[1]))
            verdict = context.rows(first, bottom, self.shape).cpu() if context else None
            for left in lefts:
                rows, columns = slice(top - first, None), slice(left, left + self.width)
                if verdict is None or verdict[rows, columns].min() < 1:
                    sums[:-1, rows, columns] += ramp * self._logits(model, top, left)
                    sums[-1, rows, columns] += ramp
            logits = sums[:-1, : done - first] / sums[-1, : done - first].clamp_min(1e-12)
            if context and verdict is not None:
                logits[context.background] += _CERTAIN * verdict[: done - first]
            yield first, logits[None]
            sums, first = sums[:, done - 1 - first :], done - 1

    def paint(self, mask: np.ndarray, top: int, logits: Tensor) -> None:
        """Write a band's classes. Half of its first row is the band before's to write."""
        size = logits.shape[2] * self.zoom, logits.shape[3] * self.zoom
        skip = self.zoom // 2 if top else 0
        ids = upsample_argmax(logits, size)[0, skip:].numpy()
        part = mask[top * self.zoom + skip :][: len(ids)]
        part[:] = ids[: len(part), : mask.shape[1]]

    def _logits(self, model: Callable[[Tensor], Tensor], top: int, left: int) -> Tensor:
        corners = self.zoom * np.array([left, top, left + self.width, top + self.height])
        box = tuple(corners.clip(0, self.photo.shape[::-1] * 2).tolist())
        pixels = as_array(band.crop(box).reduce(self.zoom) for band in self.photo.bands)
        x = self.preprocessing.normalise(pixels)[None]
        x = x if self.preprocessing.fixed else pad_to_multiple(x, GRID)
        return crop(model(x), (self.height, self.width))[0].cpu()


def _starts(length: int, side: int) -> list[int]:
    steps = math.ceil((length - side) / (side * (1 - OVERLAP)))
    return np.linspace(0, length - side, steps + 1).round().astype(int).tolist()


def _ramp(side: int) -> Tensor:
    """A tile counts less towards its rim, where the model sees less around a pixel."""
    place = torch.arange(side) + 0.5
    return (place.minimum(side - place) / (OVERLAP * side)).clamp_max(1)
