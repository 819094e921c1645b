"""`Predictor`: a photo in, a mask and its measurements out."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from leafseg import measure
from leafseg.classes import Class, Classes, ClassesLike
from leafseg.data.photos import PhotoLike, Shape, read_photo
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import UsageError, WeightsError
from leafseg.inference.checking import as_shape
from leafseg.inference.loading import ModelLike, pick_device
from leafseg.inference.onnx_file import open_onnx
from leafseg.inference.optimizing import Optimized, optimize
from leafseg.models import SegmentationModel, list_models
from leafseg.ops import upsample_argmax
from leafseg.report.overlay import VIEWING_SIZE, overlay

_CHECKED_SIZE = 128


@dataclass(eq=False)
class Result:
    #: uint8 class ids, the size of the upright photo.
    mask: np.ndarray = field(repr=False)
    classes: Classes
    photo: PhotoLike = field(repr=False)
    #: What the model computed in: fp32, bf16, fp16 or int8.
    precision: str = "fp32"

    @cached_property
    def _areas(self) -> np.ndarray:
        return measure.class_areas(self.mask, len(self.classes))

    @property
    def areas(self) -> dict[str, int]:
        """Pixels of each class."""
        return dict(zip(self.classes.names, self._areas.tolist(), strict=True))

    @property
    def severity(self) -> float | None:
        """100 x lesion / (leaf + lesion). None where that is undefined; `note` says why."""
        return measure.severity(self._areas, self.classes)

    @property
    def note(self) -> str | None:
        if self.severity is not None:
            return None
        return measure.why_no_severity(self.classes) or "No leaf was found."

    @cached_property
    def leaves(self) -> list[measure.Region]:
        return measure.find_leaves(self.mask, self.classes)

    @cached_property
    def lesions(self) -> list[measure.Region]:
        return measure.find_lesions(self.mask, self.classes)

    def overlay(self, max_side: int | None = VIEWING_SIZE) -> Image.Image:
        """The classes in colour over the photo. ``max_side=None`` keeps the photo's size."""
        shrink = (max_side or max(self.mask.shape)) / max(self.mask.shape)
        photo = self.photo
        if isinstance(photo, np.ndarray) and photo.ndim == 3 and photo.shape[2] != 3:
            photo = photo[..., :3] if photo.shape[2] > 3 else photo[..., 0]  # bands of a scan
        picture, _ = read_photo(photo, int(self.mask.size * shrink**2))
        return overlay(picture, self.mask, self.classes, max_side)


class Predictor:
    """Segments photos: ``Predictor("mixseg_t")("leaf.jpg").severity``.

    Args:
        model: A name with pretrained weights, a checkpoint or run folder, an ``hf-hub:`` name,
            an ``.onnx`` file from `export`, or a module, which is left as it is.
        classes: Names and roles for a model that lacks them. Those that it has match by name.
        size: Photos are resized to about ``size`` x ``size`` pixels; by default the model's own.
        device: By default a module's own device, or else the best one present.
        runtime, precision: As for `optimize`. The defaults start at once, and compute in fp32.
            An ``.onnx`` file runs in ONNX Runtime by default.
    """

    def __init__(
        self,
        model: ModelLike = "mixseg_t",
        *,
        classes: ClassesLike | None = None,
        size: int | None = None,
        device: str | torch.device | None = None,
        runtime: str | None = None,
        precision: str = "fp32",
    ) -> None:
        self.model = _runnable(model, device, runtime, precision)
        self.preprocessing = Preprocessing.of(self.model)
        if size is not None and self.preprocessing.fixed:
            raise UsageError(f"{model} was exported for one size, and takes no other.")
        if size is not None:
            side = round(math.sqrt(math.prod(as_shape(size))))
            self.preprocessing = replace(self.preprocessing, size=side)
        #: None for a model whose outputs have no names.
        self.classes = merge_classes(self.model.classes, classes)

    def __call__(self, photo: PhotoLike) -> Result:
        """Segment a photo: a path, a PIL image, or an RGB array."""
        return self.finish(photo, *self.preprocessing(photo))

    @torch.inference_mode()
    def finish(self, photo: PhotoLike, x: Tensor, shape: Shape) -> Result:
        """The rest of a call, for a photo that went through `preprocessing` elsewhere."""
        logits = self.model(x[None])
        if not logits.sum().isfinite():
            raise WeightsError("The model's output is not finite: its weights are damaged.")
        outputs = logits.shape[1]
        if outputs == 1:  # a sigmoid's logit
            foreign = (self.model.pretrained_cfg or {}).get("architecture") not in list_models()
            if foreign and logits.min() >= 0 and logits.max() <= 1:
                raise UsageError("The model seems to give probabilities. Remove its last sigmoid.")
            logits = torch.cat([torch.zeros_like(logits), logits], 1)
        count = logits.shape[1]
        classes = self.classes or Classes(tuple(Class(f"class_{i}") for i in range(count)))
        if len(classes) != count:
            raise UsageError(f"{len(classes)} classes are named for {outputs} outputs.")
        kernel = "upsample_argmax" in self.model.kernels or None
        mask = upsample_argmax(logits, shape, kernel)[0].cpu().numpy()
        return Result(mask, classes, photo, self.model.precision)


def _runnable(
    model: ModelLike, device: str | torch.device | None, runtime: str | None, precision: str
) -> Optimized:
    if isinstance(model, Optimized):
        return model
    if not isinstance(model, nn.Module) and Path(model).suffix.lower() in (".onnx", ".pt2"):
        if pick_device(device or "cpu").type != "cpu":
            raise UsageError("An exported file runs on the CPU. For a GPU, give the checkpoint.")
        return open_onnx(Path(model).expanduser(), runtime or "onnxruntime", precision)
    if runtime is not None:
        return optimize(model, None, runtime, precision, device=device)
    # The zoo's models and their folds serve any size, so a small one is enough for the check.
    foreign = isinstance(model, nn.Module) and not isinstance(model, SegmentationModel)
    size = None if foreign else _CHECKED_SIZE
    return optimize(model, size, "torch", precision, device=device, kernels=False)


def merge_classes(stored: ClassesLike | None, stated: ClassesLike | None) -> Classes | None:
    """The model's classes with the roles that the user gives, in the model's order."""
    own, given = (Classes.of(source) if source else None for source in (stored, stated))
    if not own or not given:
        return own or given or None
    if set(own.counterparts(given)) != set(given):
        raise UsageError(
            f"The classes given ({', '.join(given.names)}) are not the model's "
            f"({', '.join(own.names)})."
        )
    return own.named_after(given)
