"""Training batches. Each is a function of the seed and its step, and of nothing before it."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from leafseg.classes import IGNORE
from leafseg.data.augment import AUGMENTATIONS, Pair, warp
from leafseg.data.dataset import LeafDataset
from leafseg.data.photos import Shape
from leafseg.data.preprocessing import GRID, fit_inside
from leafseg.training.recipes import Recipe

CACHE_BYTES = 1_000_000_000
_ASPECTS = (1, 1 / 2, 1, 2)
_ANCHORS = 64


@dataclass(frozen=True)
class Item:
    photo: np.ndarray
    mask: np.ndarray
    #: For each class in the mask, the flat positions of a few of its pixels.
    anchors: dict[int, np.ndarray]


class PhotoCache:
    """Photos at their input size, decoded once for as many as fit in the budget."""

    def __init__(self, data: LeafDataset, budget: int = CACHE_BYTES) -> None:
        self.data = data
        self.capacity = budget // (4 * data.preprocessing.size**2)
        self._items: dict[int, Item] = {}

    def __getitem__(self, index: int) -> Item:
        if (item := self._items.get(index)) is None:
            photo, mask = self.data.resized(index)
            present = np.flatnonzero(self.data.records[index].pixels).tolist()
            places = {i: np.flatnonzero(mask == i) for i in present}
            anchors = {i: p[:: len(p) // _ANCHORS + 1].copy() for i, p in places.items() if len(p)}
            item = Item(photo, mask, anchors)
            if len(self._items) < self.capacity:
                self._items[index] = item
        return item


class Batches:
    """Process ``rank`` of ``processes`` gets its own part of each step's photos."""

    def __init__(
        self, data: LeafDataset, recipe: Recipe, seed: int, rank: int = 0, processes: int = 1
    ) -> None:
        assert recipe.batch_size is not None
        self.data, self.recipe, self.seed = data, recipe, seed
        self.cache = PhotoCache(data)
        self.size = recipe.batch_size
        self.offset, self.stride = rank * self.size, processes * self.size
        self.epoch_length = len(data) * recipe.copies
        # Windows centre on rare classes more often than on common ones.
        self.appeal = 1 / np.sqrt(data.pixels + 1)
        self._order: tuple[int, np.ndarray] = (-1, np.empty(0))

    def __call__(self, step: int, pool: Executor | None = None) -> Pair:
        """uint8 photos (N, H, W, 3) and masks (N, H, W)."""
        first, shape = step * self.stride + self.offset, self._shape(step)
        positions = range(first, first + self.size)
        pairs = list((pool.map if pool else map)(lambda n: self._sample(n, shape), positions))
        return np.stack([photo for photo, _ in pairs]), np.stack([mask for _, mask in pairs])

    def _shape(self, step: int) -> Shape:
        if self.recipe.expand:
            return max(self.data.shape[0], 64), max(self.data.shape[1], 64)
        assert self.recipe.window is not None
        stretch = math.sqrt(_ASPECTS[step % len(_ASPECTS)])
        height, width = self.recipe.window * stretch, self.recipe.window / stretch
        return max(2, round(height / GRID)) * GRID, max(2, round(width / GRID)) * GRID

    def _sample(self, position: int, shape: Shape) -> Pair:
        epoch, place = divmod(position, self.epoch_length)
        cached, order = self._order
        if cached != epoch:
            order = np.random.default_rng([self.seed, 0, epoch]).permutation(self.epoch_length)
            self._order = epoch, order
        copy, index = divmod(int(order[place]), len(self.data))
        item, rng = self.cache[index], np.random.default_rng([self.seed, 1, position])
        if self.recipe.expand:
            pair = item.photo, item.mask
            if copy:
                pair = AUGMENTATIONS[self.recipe.augmentations[copy - 1][0]](rng, *pair)
            return fit_inside(*pair, shape, IGNORE)
        pair = self._window(rng, item, shape)
        for name, chance in self.recipe.augmentations:
            if rng.random() < chance:
                pair = AUGMENTATIONS[name](rng, *pair)
        return pair if pair[1].shape == shape else fit_inside(*pair, shape, IGNORE)

    def _window(self, rng: Generator, item: Item, shape: Shape) -> Pair:
        size, side = np.array(item.mask.shape), math.sqrt(shape[0] * shape[1])
        centre = rng.random(2) * size
        if item.anchors and rng.random() < 0.5:
            present = list(item.anchors)
            chosen = rng.choice(present, p=self.appeal[present] / self.appeal[present].sum())
            anchor = divmod(int(rng.choice(item.anchors[chosen])), item.mask.shape[1])
            centre = anchor + rng.normal(0, side / 5, 2)
        margin = np.minimum(0.4 * side, size / 2)
        return warp(
            item.photo,
            item.mask,
            shape,
            tuple(centre.clip(margin, size - margin)),
            degrees=90 * rng.integers(4) + rng.normal(0, 15),
            zoom=math.exp(rng.uniform(-0.35, 0.3)),
            mirror=rng.random() < 0.5,
            reflect=True,
        )
