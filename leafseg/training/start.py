"""The weights that a run starts from."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import nn

from leafseg.classes import Classes
from leafseg.errors import UsageError
from leafseg.inference.loading import ModelLike, model_name
from leafseg.models import SegmentationModel, create_model
from leafseg.models.checkpoint import unwrap
from leafseg.models.factory import SOURCES
from leafseg.models.registry import get_entry

STARTS = ("auto", "leaf", "imagenet", "none")


def starting_model(
    model: ModelLike, start: str, classes: Classes, pixels: np.ndarray, args: dict[str, Any]
) -> tuple[nn.Module, str, str]:
    """A model with a head for ``classes``, which kind of start it is, and that in words.

    ``"auto"`` takes leaf weights if there are any, else an ImageNet encoder, else nothing.
    ``"imagenet"`` skips the first of those.
    """
    if start not in STARTS:
        raise UsageError(f"start_from is one of {', '.join(STARTS)}, not {start!r}.")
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


@torch.no_grad()
def _with_head_for(model: Any, classes: Classes, pixels: np.ndarray) -> nn.Module:
    """Give each class the head row of its namesake, or else of the old classes of its role."""
    if not isinstance(model, SegmentationModel):
        if model.pretrained_cfg["num_classes"] != len(classes):
            raise UsageError(f"The model needs {len(classes)} outputs for this data.")
        model.classes = classes
        return model
    old, head = model.classes, model.head
    if old is None and head.out_channels == len(classes):
        model.classes = classes  # the rows have no meaning to contradict, and training settles it
        return model
    model.reset_classifier(len(classes))
    model.classes = classes
    if old is None or len(old) != head.out_channels:
        return model
    assert head.bias is not None and model.head.bias is not None
    sources = _source_rows(old, classes, pixels)
    for i, rows in enumerate(sources):
        if rows:
            model.head.weight[i] = head.weight[rows].mean(0)
            # Classes that start from one row share its probability.
            model.head.bias[i] = head.bias[rows].mean() - math.log(sources.count(rows))
    return model


def _source_rows(old: Classes, new: Classes, pixels: np.ndarray) -> list[list[int]]:
    # A class with no role needs a starting row too. This guess goes no further than that.
    unknown = sorted(new.ids(None), key=lambda i: -pixels[i])
    leaf_like = unknown[:1] if len(unknown) > 1 and not new.ids("leaf") else []
    leaf_like = [i for i in leaf_like if pixels[i] > sum(pixels[j] for j in unknown[1:])]
    counterparts = old.counterparts(new)
    sources = []
    for i, entry in enumerate(new):
        role = entry.role or ("leaf" if i in leaf_like else "lesion")
        rows = old.ids(role) or old.ids("background") * (role == "other")
        same = [j for j, other in enumerate(counterparts) if other == entry]
        # A namesake with another role is the better start only where no row has this one.
        if same and (not rows or entry.role is None or old[same[0]].role in (None, entry.role)):
            rows = same
        if role == "background" and not new.ids("leaf") and not leaf_like:
            rows = rows + old.ids("leaf")  # with only lesions labelled, the leaf is background
        sources.append(rows)
    return sources
