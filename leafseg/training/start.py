"""The weights that a run starts from."""

import copy
import inspect
from typing import Any

import numpy as np
from torch import nn

from leafseg.classes import Classes
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import LeafsegError, UsageError
from leafseg.inference.loading import ModelLike, model_name
from leafseg.models import SegmentationModel, create_model
from leafseg.models.checkpoint import unwrap
from leafseg.models.factory import SOURCES
from leafseg.models.heads import fit_head
from leafseg.models.registry import get_entry

STARTS = ("auto", "leaf", "imagenet", "none")
_RESERVED = {*inspect.signature(create_model).parameters, "num_classes"} - {
    "pretrained_cfg_overlay",
    "cache_dir",
}


def starting_model(
    model: ModelLike, start: str, classes: Classes, pixels: np.ndarray, args: dict[str, Any]
) -> tuple[nn.Module, str, str]:
    """A model with a head for ``classes``, which kind of start it is, and that in words.

    ``"auto"`` takes leaf weights if there are any, else an ImageNet encoder, else nothing.
    ``"imagenet"`` skips the first of those.
    """
    if start not in STARTS:
        raise UsageError(f"start_from is one of {', '.join(STARTS)}, not {start!r}.")
    if reserved := args.keys() & _RESERVED:
        raise UsageError(f"Training sets {min(reserved)} itself, so it is no argument to give.")
    try:
        module, kind, words = _chosen(model, start, classes, pixels, args)
    except LeafsegError:
        raise
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        if not (given := {key: value for key, value in args.items() if value is not None}):
            raise
        raise UsageError(f"{model} cannot be built with {given}: {error}.") from error
    if len(Preprocessing.of(module).mean) != 3:
        raise UsageError("train reads photos as RGB. Train other channels in a loop of your own.")
    return module, kind, words


def _chosen(
    model: ModelLike, start: str, classes: Classes, pixels: np.ndarray, args: dict[str, Any]
) -> tuple[nn.Module, str, str]:
    if isinstance(model, nn.Module):
        given = copy.deepcopy(unwrap(model)).float().cpu()
        if "args" not in getattr(given, "pretrained_cfg", {}):
            raise UsageError("To be saved, a model must come from create_model or from_smp.")
        return _with_head_for(given, classes, pixels), "leaf", "the module that was given"
    name = model_name(model)
    names_weights = name.startswith(SOURCES) or "." in name
    if names_weights and start in ("imagenet", "none"):
        raise UsageError(f"{model} names weights, so the run cannot start from {start}.")
    if names_weights or start == "leaf" or (start == "auto" and get_entry(name).weights):
        loaded = create_model(name, pretrained=True, **args)
        words = f"the leaf weights {loaded.pretrained_cfg['source']}"
        return _with_head_for(loaded, classes, pixels), "leaf", words
    fresh = create_model(name, classes=classes, **args)
    if start != "none" and isinstance(fresh, SegmentationModel) and fresh.encoder.has_imagenet:
        fresh = create_model(name, classes=classes, pretrained_encoder=True, **args)
        return (
            fresh,
            "imagenet",
            f"the ImageNet encoder {fresh.pretrained_cfg['origins'][0]['name']}",
        )
    return fresh, "none", "nothing (random weights)"


def _with_head_for(model: Any, classes: Classes, pixels: np.ndarray) -> nn.Module:
    if isinstance(model, SegmentationModel):
        fit_head(model, classes, pixels.tolist())
    elif model.pretrained_cfg["num_classes"] != len(classes):
        raise UsageError(f"The model needs {len(classes)} outputs for this data.")
    model.classes = classes
    return model
