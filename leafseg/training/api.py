"""`train`: from an export of a labelling tool to a run folder that is a model."""

import errno
import json
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from leafseg.classes import Classes, ClassesLike
from leafseg.data.dataset import LeafDataset, open_dataset
from leafseg.data.preprocessing import Preprocessing
from leafseg.data.record import (
    mark_seen,
    reopen,
    training_thumbnails,
    validate_on_unseen,
    write_record,
)
from leafseg.data.survey import locate
from leafseg.errors import DataError, TrainingError, UsageError, WeightsError, is_out_of_memory
from leafseg.files import StrPath, write_text
from leafseg.inference.hardware import Hardware
from leafseg.inference.loading import ModelLike, model_name
from leafseg.measure import why_no_severity
from leafseg.models import SegmentationModel
from leafseg.models.checkpoint import current_config, restore
from leafseg.models.config import parse_config
from leafseg.models.factory import SOURCES, attach
from leafseg.models.registry import get_entry
from leafseg.progress import say
from leafseg.report.survey import describe_problems
from leafseg.training.finish import finish, plan_scoring
from leafseg.training.loop import Trainer, part
from leafseg.training.recipes import Recipe, complete, get_recipe
from leafseg.training.run import CLASSES, STATE, Run, RunFolder, Settings
from leafseg.training.start import starting_model

DEFAULT_MODEL = "mixseg_t"


def train(
    data: StrPath | LeafDataset | None = None,
    model: ModelLike | None = None,
    *,
    out: StrPath,
    epochs: int | None = None,
    minutes: float | None = None,
    recipe: str | Recipe | None = None,
    start_from: str = "auto",
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    size: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    loss: str | None = None,
    freeze_encoder: bool = False,
    model_args: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str | None = None,
    tensorboard: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Fine-tune a model. Afterwards ``out`` is a checkpoint, with a log, scores and pictures.

    Args:
        data: An export's folder, or what `open_dataset` returned.
        model: A name (``mixseg_t`` by default), a checkpoint, or a module, which is copied.
        epochs, minutes: The length of the run. By default it follows from the number of photos.
        recipe: ``default``, a paper's (``mixseg``, ``manet``), or a `Recipe`.
        start_from: ``auto`` takes leaf weights, else an ImageNet encoder, else nothing. ``leaf``
            insists on the first, ``imagenet`` skips it, and ``none`` skips both.
        images, masks, classes, format: As for `open_dataset`.
        size, batch_size, lr, loss: In place of the recipe's. The batch is for each process.
        model_args: Further arguments of `create_model`.
        seed: Decides the new weights, the order and the augmentations, but not the split.
        resume: Continue the run in ``out`` with its own settings, or start it if there is none.
        overwrite: Replace the run in ``out``.
    """
    began = time.monotonic()
    if epochs is not None and minutes is not None:
        raise UsageError("Give epochs or minutes, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError(f"minutes must be above 0, not {minutes}.")
    if resume and overwrite:
        raise UsageError("Give resume or overwrite, not both.")
    if seed is not None and not 0 <= seed < 2**63:
        raise UsageError(f"The seed must be from 0 to 2**63, not {seed}.")
    if tensorboard and find_spec("tensorboard") is None:
        raise UsageError("TensorBoard is not installed. Run: pip install tensorboard")
    changes = {"epochs": epochs, "size": size, "batch_size": batch_size, "lr": lr, "loss": loss}
    wanted = get_recipe(recipe or "default", **changes)
    name = (
        None if model is None else "module" if isinstance(model, nn.Module) else model_name(model)
    )
    if name and not isinstance(model, nn.Module) and not name.startswith(SOURCES):
        get_entry(name.partition(".")[0])  # a wrong name fails before the photos are read
    source = {"data": data, "images": images, "masks": masks}

    hardware, folder = Hardware(device), RunFolder(Path(out))
    gpus = [hardware.device] if hardware.device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus):
            if resume and data is None and images is None:
                hardware.on_first(folder.require_run)
            settings = hardware.on_first(lambda: folder.open(resume, overwrite))
            if settings is not None:
                given = (asdict(wanted) if recipe else changes) | {"minutes": minutes, "seed": seed}
                _require_same(settings, given | {"model": name}, hardware)
                if hardware.on_first(lambda: folder.finished):
                    say(f"The run in {folder.path} has finished already.")
                    return hardware.on_first(folder.result)
                trainer = _resume(settings, source, folder, hardware)
            else:
                opened = hardware.on_first(lambda: _open(source, classes, format))
                torch.manual_seed(seed or 0)
                args = {"drop_path_rate": wanted.drop_path_rate or None, **(model_args or {})}
                module, kind, begun = starting_model(
                    model or DEFAULT_MODEL,
                    start_from,
                    opened.classes,
                    opened.split("train").pixels,
                    args,
                )
                folder.require_other_than(module)
                earlier = training_thumbnails(module)
                opened = mark_seen(opened, earlier)
                opened = opened if isinstance(data, LeafDataset) else validate_on_unseen(opened)
                full = _prepare(module, kind, opened, wanted, hardware)
                settings = Settings(
                    data=None if isinstance(data, LeafDataset) else _absolute(source, format),
                    model=name or DEFAULT_MODEL,
                    config=json.loads(current_config(module).to_json()),
                    start=begun,
                    recipe=full,
                    minutes=minutes,
                    seed=seed or 0,
                    freeze_encoder=freeze_encoder,
                    tensorboard=tensorboard,
                    processes=hardware.processes,
                    device=hardware.device.type,
                    precision=str(hardware.dtype).removeprefix("torch."),
                )
                trainer = _trainer(module, opened, settings, folder, hardware)
                hardware.on_first(lambda: _begin(trainer, earlier))
            _announce(trainer)
            photos, reserve = plan_scoring(trainer)
            trainer.run(began, reserve)
            finish(trainer, photos)
            return hardware.on_first(folder.result)
    except (OSError, WeightsError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if getattr(cause, "errno", None) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = (
            "The last checkpoint is whole: free some space, and continue with --resume."
            if folder.resumable
            else "Free some space, and start again."
        )
        raise TrainingError(f"There is no room to write to {folder.path}. {advice}") from error
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise TrainingError("There is not enough memory. Lower --batch-size or --size.") from error
    finally:
        folder.close()


def _open(source: dict[str, Any], classes: ClassesLike | None, format: str | None) -> LeafDataset:
    data = source["data"]
    if not isinstance(data, LeafDataset):
        data = open_dataset(**source, classes=classes, format=format)
    for line in describe_problems(list(data.problems)):
        say(line)
    if not {"train", "val"} <= data.splits.keys():
        found = ", ".join(f"{count} in {name}" for name, count in data.splits.items())
        raise DataError(
            f"Training needs photos to learn from and different ones to validate on. There are "
            f"only {found}."
        )
    if np.count_nonzero(data.split("train").pixels) < 2:
        raise DataError("The training photos show only one class, so there is nothing to learn.")
    return data


def _absolute(source: dict[str, Any], format: str | None) -> dict[str, str | None]:
    folders = zip(source, locate(**source), strict=True)
    return {key: str(p.absolute()) if p else None for key, p in folders} | {"format": format}


def _prepare(
    module: Any, kind: str, data: LeafDataset, recipe: Recipe, hardware: Hardware
) -> Recipe:
    """Settle what the recipe leaves open, and describe the model as one that is being trained."""
    recipe = complete(
        recipe,
        photos=data.splits["train"],
        photo_side=float(np.median([math.sqrt(r.shape[0] * r.shape[1]) for r in data.records])),
        model_size=Preprocessing.of(module).size,
        start=kind,
        on_cpu=hardware.device.type == "cpu",
    )
    module.pretrained_cfg["input_size"] = (3, recipe.size, recipe.size)
    config = current_config(module, changed=True)
    attach(module, config, config.classes)
    return recipe


def _trainer(
    model: nn.Module, data: LeafDataset, settings: Settings, folder: RunFolder, hardware: Hardware
) -> Trainer:
    if settings.freeze_encoder:
        if not isinstance(model, SegmentationModel):
            raise UsageError("This model has no encoder to freeze.")
        model.freeze_encoder()
    data = replace(data, preprocessing=Preprocessing.of(model))
    return Trainer(model, data, settings, folder, hardware)


def _begin(trainer: Trainer, earlier: list[bytes]) -> None:
    """Write the new run. Only now is an old one cleared, and the settings come last."""
    trainer.folder.clear()
    write_record(trainer.folder.path, trainer.data, earlier)
    write_text(trainer.folder.path / CLASSES, trainer.data.classes.to_yaml())
    trainer.save()
    trainer.folder.write_settings(trainer.settings)


def _require_same(settings: Settings, given: dict[str, Any], hardware: Hardware) -> None:
    stored = asdict(settings.recipe) | asdict(settings)
    if settings.minutes:
        stored["epochs"] = None if given.get("minutes") is None else given.get("epochs")
    for key, value in (given | {"processes": hardware.processes}).items():
        if value is not None and value != stored[key]:
            raise TrainingError(
                f"The run was started with {key} {stored[key]}, and cannot continue with {value}. "
                "To train on with other settings, give its folder as the model of a new run."
            )


def _resume(
    settings: Settings, source: dict[str, Any], folder: RunFolder, hardware: Hardware
) -> Trainer:
    def load() -> tuple[LeafDataset, Any]:
        classes = Classes.of(folder.path / CLASSES)
        return reopen(folder.path, classes, source, settings.data), folder.read_state()

    data, (tensors, position) = hardware.on_first(load)
    label = str(folder.path / STATE)
    config = parse_config(settings.config, label)
    model = attach(restore(config, part(tensors, "model"), label), config, config.classes)
    trainer = _trainer(model, data, settings, folder, hardware)
    trainer.restore(tensors, position)
    say(f"Resuming at step {trainer.position.step}, {trainer.position.progress:.0%} of the way.")
    return trainer


def _announce(trainer: Trainer) -> None:
    settings, recipe, data = trainer.settings, trainer.recipe, trainer.data
    splits = ", ".join(f"{count} {name}" for name, count in data.splits.items())
    length = f"{settings.minutes:g} minutes" if settings.minutes else f"{recipe.epochs} epochs"
    say(f"Data: {data.format}; {splits}; classes {', '.join(data.classes.names)}")
    say(f"Model: {settings.config['architecture']}, starting from {settings.start}")
    say(
        f"Training for {length} at size {recipe.size}, in batches of {recipe.batch_size}, on "
        f"{settings.processes} x {trainer.hardware.device.type} in {trainer.hardware.dtype}"
    )
    if reason := why_no_severity(data.classes):
        say(reason)
