"""`Predictor`: a photo in, a mask and its measurements out."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from leafseg import measure
from leafseg.classes import Class, Classes, ClassesLike, name_key
from leafseg.data.photos import PhotoLike, Shape, read_photo
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import UsageError, WeightsError
from leafseg.inference.loading import ModelLike, model_name, pick_device
from leafseg.models import create_model
from leafseg.models.checkpoint import unwrap
from leafseg.report.overlay import VIEWING_SIZE, overlay


@dataclass(eq=False)
class Result:
    #: uint8 class ids, the size of the upright photo.
    mask: np.ndarray = field(repr=False)
    classes: Classes
    photo: PhotoLike = field(repr=False)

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
            or a module. A module is copied, so it keeps its mode and device.
        classes: Names and roles for a model that lacks them. Those that it has match by name.
        size: Photos are resized to about ``size`` x ``size`` pixels; by default the model's own.
        device: By default a module's own device, or else the best one present.
    """

    def __init__(
        self,
        model: ModelLike = "mixseg_t",
        *,
        classes: ClassesLike | None = None,
        size: int | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        if isinstance(model, nn.Module):
            module = copy.deepcopy(unwrap(model))
            device = device or next((p.device for p in module.parameters()), None)
        else:
            module = create_model(model_name(model), pretrained=True)
        self.device = pick_device(device)
        self.model = module.eval().to(self.device, torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.preprocessing = Preprocessing.of(module)
        if size is not None:
            self.preprocessing = replace(self.preprocessing, size=size)
        own = getattr(module, "classes", None)
        #: None for a model whose outputs have no names.
        self.classes = _merge(*(Classes.of(c) if c else None for c in (own, classes)))

    def __call__(self, photo: PhotoLike) -> Result:
        """Segment a photo: a path, a PIL image, or an RGB array."""
        return self.finish(photo, *self.preprocessing(photo))

    @torch.inference_mode()
    def finish(self, photo: PhotoLike, x: Tensor, shape: Shape) -> Result:
        """The rest of a call, for a photo that went through `preprocessing` elsewhere."""
        logits = self.model(x[None].to(self.device))[0].float().cpu()
        if not logits.isfinite().all():
            raise WeightsError("The model's output is not finite: its weights are damaged.")
        count = max(len(logits), 2)
        classes = self.classes or Classes(tuple(Class(f"class_{i}") for i in range(count)))
        if len(classes) != count:
            raise UsageError(f"{len(classes)} classes are named for {len(logits)} outputs.")
        return Result(upsampled_argmax(logits.numpy(), shape), classes, photo)


def _merge(own: Classes | None, given: Classes | None) -> Classes | None:
    """The model's classes with the roles that the user gives, in the model's order."""
    if not own or not given:
        return own or given or None
    # A class may have been renamed, as class_255 to rust. Its value still tells which it was.
    by_name = {name_key(entry.name): entry for entry in given}
    for entry in given:
        for value in entry.values:
            by_name.setdefault(name_key(value), entry)
            by_name.setdefault(name_key(f"class_{value.lstrip('#')}"), entry)
        if {"0", "#000000"} & set(entry.values):
            by_name.setdefault("background", entry)
    matched = [by_name.get(name_key(entry.name)) for entry in own]
    if len(given) != len(own) or set(matched) != set(given):
        raise UsageError(
            f"The classes given ({', '.join(given.names)}) are not the model's "
            f"({', '.join(own.names)})."
        )
    return Classes(
        tuple(
            Class(new.name, new.role or old.role)
            for new, old in zip(matched, own, strict=True)
            if new
        )
    )


def upsampled_argmax(logits: np.ndarray, shape: Shape) -> np.ndarray:
    """Class ids from (C, h, w) logits that are first resized bilinearly, one class at a time.

    A single channel is a sigmoid's logit.
    """
    leads = logits if len(logits) == 1 else logits[1:] - logits[0]  # each class over the first
    mask, best = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    for class_id, lead in enumerate(leads, 1):
        plane = cv2.resize(lead, shape[::-1], interpolation=cv2.INTER_LINEAR)
        np.copyto(mask, np.uint8(class_id), where=plane > best)
        np.maximum(best, plane, out=best)
    return mask
