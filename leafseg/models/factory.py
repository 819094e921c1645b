"""`create_model`: from a name to a model with the weights that were asked for."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from timm.models import adapt_input_conv
from torch import Tensor, nn

from leafseg.classes import Classes, ClassesLike
from leafseg.errors import UsageError, WeightsError
from leafseg.files import StrPath
from leafseg.models import checkpoint, hub
from leafseg.models.base import FeatureExtractor, SegmentationModel
from leafseg.models.config import Config, for_channels
from leafseg.models.heads import fit_head, keeps_rows
from leafseg.models.registry import get_entry, list_models

SOURCES = ("hf-hub:", "local-dir:")


class LicenseWarning(UserWarning):
    """Weights that were loaded may not be used commercially."""


@overload
def create_model(
    name: StrPath,
    pretrained: bool = False,
    *,
    features_only: Literal[False] = False,
    num_classes: int | None = None,
    in_chans: int | None = None,
    pretrained_encoder: bool = False,
    classes: ClassesLike | None = None,
    pretrained_cfg_overlay: Mapping[str, Any] | None = None,
    cache_dir: StrPath | None = None,
    **kwargs: Any,
) -> SegmentationModel: ...


@overload
def create_model(
    name: StrPath,
    pretrained: bool = False,
    *,
    features_only: Literal[True],
    in_chans: int | None = None,
    pretrained_encoder: bool = False,
    out_indices: Sequence[int] | int | None = None,
    pretrained_cfg_overlay: Mapping[str, Any] | None = None,
    cache_dir: StrPath | None = None,
    **kwargs: Any,
) -> FeatureExtractor: ...


@overload
def create_model(
    name: StrPath, pretrained: bool = False, *, features_only: bool, **kwargs: Any
) -> SegmentationModel | FeatureExtractor: ...


def create_model(
    name: StrPath,
    pretrained: bool = False,
    *,
    features_only: bool = False,
    pretrained_encoder: bool = False,
    classes: ClassesLike | None = None,
    out_indices: Sequence[int] | int | None = None,
    pretrained_cfg_overlay: Mapping[str, Any] | None = None,
    cache_dir: StrPath | None = None,
    **kwargs: Any,
) -> nn.Module:
    """Build a model: normalised NCHW in, logits at the input's size out.

    Args:
        name: ``arch``, ``arch.tag``, ``hf-hub:ORG/REPO[@REVISION]`` or ``local-dir:PATH``. All
            but the first name weights, and always load them. A `Path` or a run is a checkpoint too.
        pretrained: Load the architecture's default leaf weights. A model with loaded weights
            starts in eval mode.
        features_only: Return the encoder alone, which gives a list of feature maps.
        pretrained_encoder: Load ImageNet weights into the encoder only.
        classes: Names and roles of the output channels; sets ``num_classes``. Each starts from
            the trained row of its namesake, or else of its role.
        out_indices: With ``features_only``, which maps to return, or how many of the last.
        pretrained_cfg_overlay: The ``input_size``, ``mean`` and ``std`` that you train with.
        cache_dir: Where ``hf-hub:`` checkpoints are cached.
        **kwargs: ``num_classes`` (another number gives a new head), ``in_chans`` (the stem is
            adapted), ``drop_path_rate``, and the architecture's own. None means the default.
    """
    name = name if isinstance(name, str) else f"local-dir:{os.fspath(name)}"
    given = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in kwargs.items()
        if value is not None
    }
    named = None if classes is None else Classes.of(classes)
    if out_indices is not None and not features_only:
        raise UsageError("out_indices goes with features_only=True.")
    if source := _find_weights(name, pretrained):
        if pretrained_encoder:
            raise UsageError(
                f"{name} loads weights for the whole model, so pretrained_encoder has no use."
            )
        model = _load(*source, given, named, cache_dir)
    else:
        model = _build(name, given, named, pretrained_encoder)
    if pretrained_cfg_overlay:
        set_preprocessing(model, pretrained_cfg_overlay)
    cfg: Any = model.pretrained_cfg
    for origin in [*cfg["origins"], {"name": name, "license": cfg["license"]}]:
        if re.search(r"non-?commercial|-nc\b", origin["license"], re.IGNORECASE):
            message = (
                f"The weights of {origin['name']} are under the licence {origin['license']}. "
                "Its terms also bind what is trained from them."
            )
            warnings.warn(message, LicenseWarning, stacklevel=2)
            break
    if not features_only:
        return model
    if not isinstance(model, SegmentationModel):
        raise UsageError(f"{name} is not a SegmentationModel, so it has no features_only form.")
    extractor = FeatureExtractor(model.encoder, out_indices).train(model.training)
    kept = {key: value for key, value in cfg.items() if key not in ("args", "metrics")}
    extractor.pretrained_cfg = kept
    return extractor


def set_preprocessing(model: Any, overlay: Mapping[str, Any]) -> None:
    """Check and record how a model's photos are prepared."""
    if other := overlay.keys() - {"input_size", "mean", "std"}:
        raise UsageError(f"Only input_size, mean and std can be set, not {min(other)}.")
    try:
        config = Config.from_pretrained_cfg(model.pretrained_cfg | dict(overlay), None)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot prepare photos like this: {error}.") from error
    model.pretrained_cfg.update(config.to_pretrained_cfg())


def _find_weights(name: str, pretrained: bool) -> tuple[str, str] | None:
    """The source of the weights that a name asks for, and what to call them."""
    if name.startswith(SOURCES):
        return name, name.partition(":")[2]
    architecture, dot, tag = name.partition(".")
    if (":" in name or Path(name).is_dir()) and architecture not in list_models():
        raise UsageError(f"{name} is no model's name. Write local-dir:PATH or hf-hub:ORG/REPO.")
    weights = get_entry(architecture).weights
    if not (pretrained or dot):
        return None
    tag = tag if dot else next(iter(weights), "")
    if tag not in weights:
        raise WeightsError(
            f"There are no pretrained weights for {name}. There are for: "
            f"{', '.join(list_models(pretrained=True))}. Train it on your own photos with "
            "`leafseg train`. MA-Net and the baselines also take pretrained_encoder=True."
        )
    return weights[tag], f"{architecture}.{tag}"


def _build(
    name: str, given: dict[str, Any], classes: Classes | None, pretrained_encoder: bool
) -> nn.Module:
    entry = get_entry(name)
    args = entry.resolve(({"num_classes": len(classes)} if classes else {}) | given)
    model = entry.build(args)
    fields: dict[str, Any] = {"mean": Config.mean, "std": Config.std}
    if pretrained_encoder:
        if not isinstance(model, SegmentationModel):
            raise WeightsError(f"{name} has no encoder that ImageNet weights could go into.")
        found = model.encoder.load_imagenet()
        origin = {"name": found["name"], "license": found["license"]}
        fields = {key: found[key] for key in ("mean", "std", "license")} | {"origins": [origin]}
    for key in ("mean", "std"):
        fields[key] = for_channels(fields[key], args.get("in_chans", 3))
    return attach(model, Config(name, args, **fields), classes)


def _load(
    source: str,
    label: str,
    given: dict[str, Any],
    classes: Classes | None,
    cache_dir: StrPath | None,
) -> nn.Module:
    scheme, _, place = source.partition(":")
    folder = hub.download(place, cache_dir) if scheme == "hf-hub" else Path(place).expanduser()
    config, state = checkpoint.read_checkpoint(folder, label)
    model: Any = checkpoint.restore(config, state, label)
    # Cards name the weights that a model started from, and must not show the user's paths.
    origin = folder.resolve().name if label == place and scheme == "local-dir" else label
    provenance = {"source": origin, "fingerprint": checkpoint.fingerprint(model)}

    same_count = len(classes or ()) == max(config.args.get("num_classes", 0), 2)
    refitted = None
    if classes and not (same_count and keeps_rows(config.classes, classes)):
        if isinstance(model, SegmentationModel):
            if given.get("num_classes", len(classes)) == len(classes):
                refitted, classes = classes, None
                given = {key: value for key, value in given.items() if key != "num_classes"}
        elif same_count and config.classes:
            names = ", ".join(config.classes.names)
            raise UsageError(f"This model's classes are {names}, in that order.")
        else:
            given = {"num_classes": len(classes)} | given
    entry = get_entry(config.architecture)
    args = entry.resolve(config.args | given)
    if args != entry.resolve(config.args):
        model = entry.build(args)
        state = _adapt(state, model, config.args, args)
        if problem := checkpoint.mismatch(model, state):
            raise WeightsError(
                f"The weights of {label} do not fit a model with these arguments: {problem}. "
                "Do without them: pretrained=False, or --start-from none."
            )
        model.load_state_dict(state)
        config = _adapt_config(config, args)
    attach(model, config, classes or config.classes)
    if refitted:
        fit_head(model, refitted)
    model.pretrained_cfg.update(provenance, folder=str(folder.absolute()))
    return model.eval()


def _adapt(
    state: dict[str, Tensor], model: nn.Module, old: dict[str, Any], new: dict[str, Any]
) -> dict[str, Tensor]:
    """The stored weights with a new head and a refitted stem, where the arguments ask for them."""
    state, fresh = dict(state), model.state_dict()
    was, now = old.get("in_chans"), new.get("in_chans")
    for key in state.keys() & fresh.keys():
        stored, wanted = state[key].shape, fresh[key].shape
        if stored == wanted:
            continue
        if (stored[0], wanted[0]) == (old.get("num_classes"), new.get("num_classes")):
            state[key] = fresh[key]
        elif len(stored) == 4 and (stored[1], wanted[1]) == (was, now):
            if was != 3:
                raise UsageError(f"Only a stem for 3 channels can be adapted; this one has {was}.")
            state[key] = adapt_input_conv(wanted[1], state[key].float())
    return state


def _adapt_config(config: Config, args: dict[str, Any]) -> Config:
    changed = {key for key in args if args[key] != config.args.get(key)} - {"drop_path_rate"}
    channels = args.get("in_chans", len(config.mean))
    return replace(
        config,
        args=args,
        classes=None if "num_classes" in changed else config.classes,
        mean=for_channels(config.mean, channels),
        std=for_channels(config.std, channels),
        metrics={} if changed else config.metrics,
    )


def attach(model: Any, config: Config, classes: Classes | None) -> Any:
    """Give a model its ``pretrained_cfg`` and ``classes``."""
    try:
        model.pretrained_cfg = replace(config, classes=classes).to_pretrained_cfg()
    except ValueError as error:
        raise UsageError(f"The classes do not fit: {error}.") from error
    model.classes = classes
    return model
