"""What the user's word for a model means."""

import copy
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeGuard

import torch
from torch import nn

from leafseg.classes import Classes, ClassesLike
from leafseg.errors import UsageError, WeightsError
from leafseg.files import StrPath
from leafseg.inference.devices import pick_device
from leafseg.models import create_model, list_models
from leafseg.models.checkpoint import unwrap
from leafseg.models.config import Config, for_channels
from leafseg.models.factory import SOURCES, set_preprocessing

ModelLike = StrPath | nn.Module


def is_export(model: ModelLike) -> TypeGuard[StrPath]:
    return not isinstance(model, nn.Module) and Path(model).suffix.lower() in (".onnx", ".pt2")


def model_name(model: StrPath) -> str:
    """The `create_model` name for a registry name, a source, or a checkpoint's folder."""
    text = os.fspath(model)
    if text.startswith(SOURCES):
        return text
    folder = Path(text).expanduser()
    if isinstance(model, str) and text.partition(".")[0] in list_models():
        if (folder / "config.json").is_file():
            raise UsageError(
                f"{text} is both a model of the zoo and a checkpoint folder here. Write ./{text} "
                "for the folder, or run from another one."
            )
        return text
    if folder.is_dir():
        return f"local-dir:{text}"
    if folder.exists() or not isinstance(model, str) or len(folder.parts) > 1:
        hint = f" For a model on the Hub, write hf-hub:{text}." * (len(folder.parts) == 2)
        hint = " Give the folder that holds it." if folder.exists() else hint
        raise WeightsError(f"{text} is not a checkpoint folder.{hint}")
    return text


def inference_copy(model: ModelLike, device: str | torch.device | None = None) -> nn.Module:
    """A name's pretrained model, or a module's copy, in fp32 and eval mode.

    It is on the device asked for or, by default, on a module's own or the best one present.
    """
    if isinstance(model, nn.Module):
        module = copy.deepcopy(unwrap(model))
        if "args" in getattr(module, "pretrained_cfg", {}):
            set_preprocessing(module, {})  # the user may have edited it
        device = device or next((p.device for p in module.parameters()), None)
    else:
        module = create_model(model_name(model), pretrained=True)
    return module.to(pick_device(device), torch.float32).eval().requires_grad_(False)


def plain_config(model: nn.Module, channels: int, classes: Classes | None = None) -> Config:
    """For a module that is not from the zoo: the default size, and ImageNet's statistics."""
    mean, std = (for_channels(values, channels) for values in (Config.mean, Config.std))
    return Config(type(model).__name__, {}, classes, mean=mean, std=std)


def parse_arguments(pairs: Iterable[str]) -> dict[str, Any]:
    """Model arguments from text: ``lom=false``, ``encoder=resnet18``, ``depths=[1,1,2,1]``."""
    arguments = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"Write a model's argument as name=value, not {pair!r}.")
        try:
            arguments[key] = json.loads(text.lower())
        except ValueError:
            arguments[key] = text
    return arguments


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
