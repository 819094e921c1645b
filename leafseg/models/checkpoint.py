"""Checkpoint folders: ``config.json``, ``model.safetensors`` and a model card."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from timm.utils import ModelEmaV2, ModelEmaV3
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from leafseg.classes import Classes, ClassesLike
from leafseg.errors import UsageError, WeightsError
from leafseg.files import StrPath, current, replacing_together
from leafseg.models.allowance import Allowance
from leafseg.models.base import SegmentationModel
from leafseg.models.card import model_card
from leafseg.models.config import Config, read_config
from leafseg.models.registry import get_entry

CONFIG, WEIGHTS, CARD = FILES = ("config.json", "model.safetensors", "README.md")
_WRAPPERS = (
    nn.DataParallel,
    nn.parallel.DistributedDataParallel,
    AveragedModel,
    ModelEmaV2,
    ModelEmaV3,
)


def save_model(
    model: nn.Module,
    folder: StrPath,
    *,
    classes: ClassesLike | None = None,
    metrics: dict[str, Any] | None = None,
    notes: dict[str, str] | None = None,
    license: str | None = None,
    half: bool = False,
) -> Path:
    """Write a checkpoint that ``create_model(f"local-dir:{folder}")`` opens.

    An earlier checkpoint in the folder is replaced whole or not at all, and other files stay.
    Scores and notes that came with the model are kept only if its weights have not changed.
    ``half`` stores the weights in fp16 and the normalisation statistics in fp32.
    """
    folder = Path(folder)
    model = unwrap(model)
    state = {key: t.detach().cpu().contiguous().clone() for key, t in model.state_dict().items()}
    try:
        config = current_config(model, classes)
        given: dict[str, Any] = {"metrics": metrics, "notes": notes, "license": license}
        config = replace(config, **{key: v for key, v in given.items() if v is not None})
        text = config.to_json()
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot save this model: {error}") from error
    with torch.random.fork_rng(devices=[]):
        rebuilt = get_entry(config.architecture).build(config.args)
    if problem := mismatch(rebuilt, state):
        raise UsageError(
            f"This model is no longer a {config.architecture}, so its checkpoint would not open: "
            f"{problem}. Register a function that builds it, with register_model."
        )
    if half:
        for key, _ in model.named_parameters():
            if state[key].is_floating_point() and state[key].abs().max() < 6e4:
                state[key] = state[key].half()
    _refuse_foreign_files(folder)
    parameters = sum(p.numel() for p in model.parameters())
    try:
        with replacing_together(folder) as staging:
            (staging / WEIGHTS).write_bytes(safetensors.torch.save(state, {"format": "pt"}))
            (staging / CONFIG).write_text(text, encoding="utf-8")
            (staging / CARD).write_text(model_card(config, parameters), encoding="utf-8")
    except OSError as error:
        raise WeightsError(f"Cannot save to {folder}: {error.strerror or error}.") from error
    return folder


def unwrap(model: nn.Module) -> nn.Module:
    """The model inside ``torch.compile``, data-parallel and weight-averaging wrappers."""
    if isinstance(model, _WRAPPERS):
        return unwrap(model.module)
    inner = getattr(model, "_orig_mod", None)
    return model if inner is None else unwrap(inner)


def current_config(
    model: nn.Module, classes: ClassesLike | None = None, *, changed: bool = False
) -> Config:
    """The config of a model as it is now. ``changed`` says that its weights are about to change."""
    cfg = getattr(model, "pretrained_cfg", None)
    if not isinstance(cfg, dict) or "args" not in cfg:
        raise ValueError("only a whole model from create_model or from_smp can be saved.")
    if cfg["num_classes"] and isinstance(model, SegmentationModel):  # the user may swap the head
        cfg = cfg | {"args": cfg["args"] | {"num_classes": model.num_classes}}
    classes = classes or getattr(model, "classes", None)
    config = Config.from_pretrained_cfg(cfg, Classes.of(classes) if classes else None)
    if "source" in cfg and (changed or cfg["fingerprint"] != fingerprint(model)):
        origin = {"name": cfg["source"], "license": cfg["license"]}
        origins = config.origins + [origin] * (origin not in config.origins)
        config = replace(config, metrics={}, notes={}, origins=origins)
    return config


def _refuse_foreign_files(folder: Path) -> None:
    present = [name for name in FILES if (folder / name).exists()]
    if present:
        try:
            read_config(current(folder, CONFIG), str(folder))
        except WeightsError as error:
            raise WeightsError(
                f"{folder} has a {present[0]} that is not part of a checkpoint that this leafseg "
                "reads, and saving would overwrite it. Choose another folder."
            ) from error


def fingerprint(model: nn.Module) -> str:
    """A hash that tells whether weights have changed."""
    digest = hashlib.sha256()
    for tensor in (*model.parameters(), *model.buffers()):
        digest.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


def read_checkpoint(folder: Path, label: str) -> tuple[Config, dict[str, Tensor]]:
    """The config and the weights in a folder. ``label`` names the checkpoint in messages."""
    if not folder.is_dir():
        raise WeightsError(f"{label} is not a folder. A checkpoint is a folder with a {CONFIG}.")
    if not current(folder, CONFIG).is_file():
        raise WeightsError(f"{label} is not a leafseg checkpoint: it has no {CONFIG}.")
    config = read_config(current(folder, CONFIG), label)
    if not current(folder, WEIGHTS).is_file():
        raise WeightsError(f"{label} has no {WEIGHTS}.")
    try:
        return config, safetensors.torch.load_file(os.fspath(current(folder, WEIGHTS)))
    except (SafetensorError, OSError) as error:
        raise WeightsError(f"The {WEIGHTS} of {label} is truncated or damaged: {error}") from error


def restore(config: Config, state: Mapping[str, Tensor], label: str) -> nn.Module:
    """Build the model that a checkpoint describes and load every one of its weights."""
    try:
        entry = get_entry(config.architecture)
        with Allowance(state):
            model = entry.build(entry.resolve(config.args))
    except Exception as error:  # the arguments are a stranger's, and a builder may raise anything
        raise WeightsError(f"The config.json of {label} cannot be built: {error}") from error
    load_strictly(model, state, label)
    return model


def load_strictly(model: nn.Module, state: Mapping[str, Tensor], label: str) -> None:
    if problem := mismatch(model, state):
        raise WeightsError(f"The weights of {label} do not fit the model: {problem}.")
    model.load_state_dict(state)


def mismatch(model: nn.Module, state: Mapping[str, Tensor]) -> str | None:
    """The first way in which weights do not fit a model, if any."""
    expected = model.state_dict()
    if missing := expected.keys() - state.keys():
        return f"{len(missing)} tensors are missing, such as {min(missing)}"
    if extra := state.keys() - expected.keys():
        return f"{len(extra)} tensors have no place, such as {min(extra)}"
    for key, tensor in expected.items():
        if state[key].shape != tensor.shape:
            return f"{key} is {tuple(state[key].shape)} and should be {tuple(tensor.shape)}"
        if state[key].is_floating_point() != tensor.is_floating_point():
            return f"{key} has the type {state[key].dtype}"
    return None
