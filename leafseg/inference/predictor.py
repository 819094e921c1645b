"""`Predictor`: a photo in, a mask and its measurements out."""

import math
import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from leafseg.classes import Classes, ClassesLike
from leafseg.data.photos import PhotoLike, Shape
from leafseg.data.preprocessing import Decoded, Preprocessing
from leafseg.errors import UsageError, WeightsError
from leafseg.inference.checking import as_shape
from leafseg.inference.devices import pick_device
from leafseg.inference.loading import ModelLike, is_export, merge_classes
from leafseg.inference.onnx_file import open_onnx
from leafseg.inference.optimizing import Optimized, optimize
from leafseg.inference.result import Result, count_unsure
from leafseg.inference.tiling import Tiles
from leafseg.measure import measure_mask
from leafseg.measure.regions import erase_specks
from leafseg.measure.scores import not_learnt
from leafseg.models import SegmentationModel, list_models
from leafseg.ops import two_classes, upsample_argmax

_CHECKED_SIZE = 128
#: A piece of tissue that covers less than this share of the photo, or of a tile, is a speck.
SPECK_AREA = 3e-4


class Segmentation(NamedTuple):
    mask: np.ndarray
    unsure_percent: float
    specks_px: int


class PredictorOptions(TypedDict, total=False):
    """Those of `Predictor`, for the functions that make one."""

    classes: ClassesLike | None
    size: int | Shape | None
    tile: int | None
    flips: bool
    keep_specks: bool
    device: str | torch.device | None
    runtime: str | None
    precision: str


class Predictor:
    """Segments and measures photos: ``Predictor("mixseg_t")("leaf.jpg").severity``.

    Threads may share one.

    Args:
        model: A name with pretrained weights, a checkpoint or run folder, an ``hf-hub:`` name,
            an ``.onnx`` file from `export`, or a module, which is left as it is.
        classes: Names and roles for a model that lacks them. Those that it has match by name.
        size: Photos are resized to about ``size`` x ``size`` pixels; by default the model's own.
        tile: Look at a larger photo in blended squares of this many of its pixels a side.
        flips: Average over the photo and its three flips.
        keep_specks: Keep tiny pieces of tissue, which otherwise become background.
        device: By default a module's own device, or else the best one present.
        runtime, precision: As for `optimize`. The defaults start at once, and compute in fp32.
            An ``.onnx`` file runs in ONNX Runtime by default.
    """

    def __init__(
        self,
        model: ModelLike = "mixseg_t",
        *,
        classes: ClassesLike | None = None,
        size: int | Shape | None = None,
        tile: int | None = None,
        flips: bool = False,
        keep_specks: bool = False,
        device: str | torch.device | None = None,
        runtime: str | None = None,
        precision: str = "fp32",
    ) -> None:
        if tile is not None and not (isinstance(tile, int) and tile >= 64):
            raise UsageError(f"tile is a side of 64 pixels or more, such as 1024: not {tile}.")
        self.tile, self.flips, self.keep_specks = tile, flips, keep_specks
        self.model = _runnable(model, device, runtime, precision)
        self.preprocessing = Preprocessing.of(self.model)
        if size is not None and self.preprocessing.fixed:
            raise UsageError(f"{model} was exported for one size, and takes no other.")
        if size is not None:
            side = round(math.sqrt(math.prod(as_shape(size))))
            self.preprocessing = replace(self.preprocessing, size=side)

        #: None for a model whose outputs have no names.
        self.classes = merge_classes(self.model.classes, classes)
        count = max(self.model.outputs, 2)  # one output is a sigmoid's logit
        #: Those of the masks, with names made up where the model has none.
        self.mask_classes = self.classes or Classes.numbered(count)
        if len(self.mask_classes) != count:
            raise UsageError(
                f"{len(self.mask_classes)} classes are named for {self.model.outputs} outputs."
            )
        self._ours = self.model.pretrained_cfg.get("architecture") in list_models()
        #: Whether several threads may be in the model at once.
        self.concurrent = self._ours and self.model.runtime == "torch" and self.device.type == "cpu"
        self._turn = nullcontext() if self.concurrent else threading.Lock()

    @property
    def device(self) -> torch.device:
        return next((buffer.device for buffer in self.model.buffers()), torch.device("cpu"))

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides a mask, besides the photo and the classes."""
        cfg = self.model.pretrained_cfg
        return {
            "model": cfg.get("source") or cfg.get("architecture"),
            "weights": self.model.digest[:16],
            "size": self.preprocessing.size,
            "normalisation": [list(self.preprocessing.mean), list(self.preprocessing.std)],
            "tile": self.tile,
            "flips": self.flips,
            "keep_specks": self.keep_specks,
            "runtime": self.model.runtime,
            "precision": self.model.precision,
        }

    @property
    def caution(self) -> str | None:
        """What the model's own validation says against using some of its classes."""
        scores = self.model.pretrained_cfg.get("metrics", {}).get("val")
        iou = scores.get("iou") if isinstance(scores, dict) else None
        return (
            not_learnt(iou, self.model.classes)
            if isinstance(iou, dict) and self.model.classes
            else None
        )

    def __call__(self, photo: PhotoLike) -> Result:
        """Segment and measure a photo: a path, a PIL image, or an RGB array."""
        decoded = self.read(photo)
        source = photo if len(decoded.bands) == 1 else decoded.picture
        return self.measure(self.segment(decoded), source)

    def read(self, photo: PhotoLike) -> Decoded:
        return self.preprocessing.read(photo, whole=self.tile is not None)

    @torch.inference_mode()
    def segment(self, photo: Decoded) -> Segmentation:
        """The mask alone, for a photo from `read`."""
        classes, seen = self.mask_classes, math.prod(photo.shape)
        logits = self._logits(self.preprocessing(photo)[0][None])
        if self.tile is not None and self.tile**2 < seen:
            tiles, seen = Tiles(photo, self.tile, self.preprocessing), self.tile**2
            mask, counts = np.empty(photo.shape, np.uint8), np.zeros(2, int)
            for top, band in tiles.bands(self._logits, logits, classes):
                tiles.paint(mask, top, band)
                counts += count_unsure(band, classes)
        else:
            kernel = "upsample_argmax" in self.model.kernels or None
            mask = upsample_argmax(logits, photo.shape, kernel)[0].cpu().numpy()
            counts = count_unsure(logits, classes)
        specks = 0 if self.keep_specks else erase_specks(mask, classes, SPECK_AREA * seen)
        return Segmentation(mask, float(100 * counts[0] / max(counts[1], 1)), specks)

    def measure(self, segmentation: Segmentation, photo: PhotoLike) -> Result:
        measured = measure_mask(segmentation.mask, self.mask_classes)
        return Result(
            **vars(measured), **segmentation._asdict(), photo=photo, precision=self.model.precision
        )

    def _logits(self, x: Tensor) -> Tensor:
        with self._turn:
            logits = self.model(x)
            if self.flips:
                others = (self.model(x.flip(axes)).flip(axes) for axes in ([2], [3], [2, 3]))
                logits = sum(others, logits) / 4
        if not logits.sum().isfinite():
            raise WeightsError("The model's output is not finite: its weights are damaged.")
        if logits.shape[1] == 1 and not self._ours and logits.min() >= 0 and logits.max() <= 1:
            raise UsageError("The model seems to give probabilities. Remove its last sigmoid.")
        return two_classes(logits)


def as_predictor(model: ModelLike | Predictor, options: PredictorOptions) -> Predictor:
    if not isinstance(model, Predictor):
        return Predictor(model, **options)
    if given := [name for name, value in options.items() if value]:
        raise UsageError(f"This Predictor is made already. Give {given[0]} to Predictor itself.")
    return model


def _runnable(
    model: ModelLike, device: str | torch.device | None, runtime: str | None, precision: str
) -> Optimized:
    if isinstance(model, Optimized):
        return model
    if is_export(model):
        if pick_device(device or "cpu").type != "cpu":
            raise UsageError("An exported file runs on the CPU. For a GPU, give the checkpoint.")
        return open_onnx(Path(model).expanduser(), runtime or "onnxruntime", precision)
    if runtime is not None:
        return optimize(model, None, runtime, precision, device=device)
    # The zoo's models and their folds serve any size, so a small one is enough for the check.
    foreign = isinstance(model, nn.Module) and not isinstance(model, SegmentationModel)
    size = None if foreign else _CHECKED_SIZE
    return optimize(model, size, "torch", precision, device=device, kernels=False)
