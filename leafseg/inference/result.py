"""What a `Predictor` returns."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from torch import Tensor

from leafseg.classes import Classes
from leafseg.data.photos import PhotoLike, read_photo
from leafseg.measure import Measurements
from leafseg.report.overlay import VIEWING_SIZE, overlay

#: A pixel is unsure if its likeliest class has less than this chance.
SURE = 0.75
#: A photo is flagged if more than this percentage of its leaf is unsure.
UNSURE_PERCENT = 10.0


@dataclass(frozen=True, eq=False)
class Result(Measurements):
    #: uint8 class ids, the size of the upright photo.
    mask: np.ndarray = field(repr=False)
    photo: PhotoLike = field(repr=False)
    #: The share of the leaf, or of the photo where no class is leaf, that the model is unsure of.
    unsure_percent: float
    #: Pixels of tiny pieces of tissue that were made background.
    specks_px: int
    #: What the model computed in: fp32, bf16, fp16 or int8.
    precision: str

    @property
    def flags(self) -> list[str]:
        """Reasons to look at the photo: ``no_leaf``, ``cut_leaf`` and ``unsure``."""
        unsure = self.unsure_percent > UNSURE_PERCENT and "no_leaf" not in super().flags
        return super().flags + ["unsure"] * unsure

    def overlay(self, max_side: int | None = VIEWING_SIZE) -> Image.Image:
        """The classes in colour over the photo. ``max_side=None`` keeps the photo's size."""
        shrink = (max_side or max(self.mask.shape)) / max(self.mask.shape)
        picture, _ = read_photo(self.photo, int(self.mask.size * shrink**2))
        return overlay(picture, self.mask, self.classes, max_side)


def count_unsure(logits: Tensor, classes: Classes) -> np.ndarray:
    """Of every fourth pixel, how many are unsure, and how many are unsure or leaf."""
    chances = logits[0, :, ::2, ::2].contiguous().softmax(0)
    unsure = chances.amax(0) < SURE
    ground = classes.ids("background") if classes.ids("leaf") else []
    return np.array([int(unsure.sum()), int((chances[ground].sum(0) < SURE).sum())])
