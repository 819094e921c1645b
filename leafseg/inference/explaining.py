"""Grad-CAM: where in a photo a model finds its evidence for a class."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor, nn

from leafseg.classes import Classes, name_key
from leafseg.data.photos import PhotoLike
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import UsageError, suggest
from leafseg.files import replacing
from leafseg.inference.checking import reference
from leafseg.inference.loading import ModelLike, inference_copy, is_export
from leafseg.inference.optimizing import Optimized
from leafseg.ops import two_classes
from leafseg.report.folders import claim_folder
from leafseg.report.overlay import VIEWING_SIZE, shrunk

_SIGNATURE = "leafseg explain"


@dataclass(frozen=True, eq=False)
class Explanation:
    #: The class that it explains.
    name: str
    #: Whether the model predicts that class anywhere in the photo.
    present: bool
    #: float32 from 0 to 1, the size of `picture`.
    heat: np.ndarray = field(repr=False)
    #: The photo at viewing size.
    picture: Image.Image = field(repr=False)

    def overlay(self) -> Image.Image:
        """From blue, for no evidence, to red, at 50% over the photo."""
        colours = cv2.applyColorMap((self.heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
        return Image.blend(self.picture, Image.fromarray(colours[..., ::-1]), 0.5)


@torch.inference_mode(False)
@torch.enable_grad()
def explain(
    photo: PhotoLike,
    model: ModelLike = "mixseg_t",
    target: str | int | None = None,
    *,
    layer: str | None = None,
    device: str | torch.device | None = None,
) -> Explanation:
    """Grad-CAM of a class's lead over the others, in the pixels that are predicted as that class.

    Args:
        model: A name with weights, a checkpoint, or any module that returns logits.
        target: A class's name or id. By default the first lesion class, or else the last class.
        layer: A submodule that returns NCHW maps, such as ``encoder``. By default the map that
            the last convolution reads.
    """
    if is_export(model) or isinstance(model, Optimized):
        raise UsageError("Grad-CAM needs gradients. Give the checkpoint, not an export of it.")
    module, maps = inference_copy(model, device), list[Any]()
    _watch(module, layer, maps)
    preprocessing = Preprocessing.of(module)
    decoded = preprocessing.read(photo)
    x = preprocessing(decoded)[0][None].to(next(module.parameters(), torch.empty(0)).device)
    logits = two_classes(reference(module, x.clone().requires_grad_()))[0]
    index, name = _find_class(
        getattr(module, "classes", None) or Classes.numbered(len(logits)), target
    )

    features: Any = (
        maps[-1][-1] if maps and isinstance(maps[-1], (list, tuple)) else maps and maps[-1]
    )
    if not _is_map(features, x):
        raise UsageError(f"{layer or 'This model'} has no NCHW map to explain. Name another layer.")
    lead = logits[index] - logits[torch.arange(len(logits)) != index].logsumexp(0)
    chosen = logits.argmax(0) == index
    # For a class that is absent, the pixels that come nearest to it.
    weights = chosen if chosen.any() else lead.detach().flatten().softmax(0).view_as(lead)
    (gradient,) = torch.autograd.grad((lead * weights).sum(), features, allow_unused=True)
    if gradient is None:
        raise UsageError(f"The logits do not depend on {layer}. Name another layer.")
    heat = (gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1)[0].relu()
    picture = shrunk(decoded.picture, VIEWING_SIZE)
    resized = cv2.resize(heat.cpu().numpy(), picture.size)
    return Explanation(name, bool(chosen.any()), resized / max(resized.max(), 1e-30), picture)


def save_explanation(found: Explanation, photo: Path, out: Path | None) -> Path:
    """Write the overlay to a file or into a folder. It replaces no picture but one of its kind."""
    path = (out or Path("leafseg-explain")).expanduser()
    if not path.exists() and not path.suffix:
        claim_folder(path, "explain")
    if path.is_dir():
        path /= re.sub(r"[^\w .=+-]", "_", f"{photo.stem}_gradcam_{found.name}.png")
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(f"{path} must be a folder, or end in .png or .jpg.")
    if path.exists() and _SIGNATURE.encode() not in path.read_bytes():
        raise UsageError(
            f"{path} is not a Grad-CAM picture, and would be lost. Choose another name."
        )
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _SIGNATURE
    with replacing(path) as temporary:
        found.overlay().save(temporary, exif=exif, quality=90)
    return path


def _watch(model: nn.Module, layer: str | None, maps: list[Any]) -> None:
    def keep(found: Any) -> Any:
        maps[:] = [found]
        # A copy goes on, as the next layer may work in place.
        return found.clone() if isinstance(found, Tensor) else None

    layers = dict(model.named_modules())
    if layer is None:
        for conv in layers.values():
            if isinstance(conv, nn.Conv2d):
                conv.register_forward_pre_hook(lambda _, inputs: keep(inputs[0]))
    elif layer in layers:
        layers[layer].register_forward_hook(lambda _, __, output: keep(output))
    else:
        hint = suggest(layer, layers) or f" It has {', '.join(dict(model.named_children()))}."
        raise UsageError(f"The model has no layer {layer!r}.{hint}")


def _is_map(features: Any, x: Tensor) -> bool:
    """False for tokens and channels-last maps, whose last two sides are not the photo's."""
    if not isinstance(features, Tensor) or features.ndim != 4 or not features.requires_grad:
        return False
    return abs(features.shape[2] * x.shape[3] / x.shape[2] / features.shape[3] - 1) < 0.2


def _find_class(classes: Classes, target: str | int | None) -> tuple[int, str]:
    names, count = classes.names, len(classes)
    if target is None:
        target = next(iter(classes.ids("lesion")), count - 1)
    ids = {str(i): i for i in range(count)}
    by_name = {name_key(name): i for i, name in enumerate(names) if isinstance(target, str)}
    if (index := by_name.get(name_key(str(target)), ids.get(str(target)))) is None:
        raise UsageError(f"The model has no class {target!r}. It has {', '.join(names)}.")
    return index, names[index]
