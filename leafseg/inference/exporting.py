"""`export`: a model as a file that runs without leafseg."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from leafseg.classes import ClassesLike
from leafseg.data.photos import Shape
from leafseg.errors import UsageError
from leafseg.files import StrPath, replacing
from leafseg.inference.checking import MismatchError, as_shape, probe, reference, require_same
from leafseg.inference.folding.convs import ONNX_FORMS
from leafseg.inference.loading import ModelLike, inference_copy, merge_classes, plain_config
from leafseg.inference.onnx_file import CONFIG_KEY, INT8_KEY
from leafseg.inference.optimizing import Optimized, checked_fold
from leafseg.inference.quantizing import choose_photos, describe_cost, quantize
from leafseg.inference.sessions import import_runtime, open_session
from leafseg.inference.tracing import to_onnx, to_program
from leafseg.models.checkpoint import current_config
from leafseg.models.config import Config
from leafseg.progress import say

_TRACED_SHAPE, _OTHER_SHAPE = (256, 384), (203, 137)


@torch.inference_mode(False)
@torch.no_grad()
def export(
    model: ModelLike,
    out: StrPath,
    size: int | Shape | None = None,
    *,
    int8: StrPath | Sequence[StrPath] | None = None,
    runtime: str = "onnxruntime",
    classes: ClassesLike | None = None,
) -> Path:
    """Write a folded model with its classes and preprocessing, after checking its logits.

    Args:
        model: A module, a name with pretrained weights, or a checkpoint.
        out: An ``.onnx`` file, or a ``.pt2`` file for ``torch.export.load``.
        size: One height and width, at a batch of one, which runs faster. By default any.
        int8: Photos, or folders of them, on which to calibrate an int8 ONNX file. What that
            costs in agreement is printed, and stored in the file.
        runtime: Which ONNX runtime to word the graph for: ``onnxruntime`` or ``openvino``.
            Either file runs in both.
        classes: Names and roles for a model that lacks them.
    """
    path = Path(out).expanduser()
    onnx = path.suffix.lower() == ".onnx"
    if not onnx and path.suffix.lower() != ".pt2":
        raise UsageError(f"{path} must end in .onnx, or in .pt2 for torch.export.")
    if int8 is not None and (not onnx or isinstance(int8, bool)):
        raise UsageError("int8 takes photos to calibrate on, and is for .onnx files.")
    if runtime not in ONNX_FORMS:
        raise UsageError(f"An ONNX file is worded for onnxruntime or openvino, not {runtime!r}.")
    if isinstance(model, Optimized):
        raise UsageError("Export the original model: export applies the folds itself.")
    if path.exists() and b"leafseg_version" not in path.read_bytes():
        raise UsageError(f"{path} is not a leafseg export, and would be lost. Choose another name.")
    if onnx:
        import_runtime("onnxruntime")
    photos = [] if int8 is None else choose_photos(int8)

    with replacing(path) as temporary, torch.autocast("cpu", enabled=False):
        temporary.touch()  # a folder that takes no file fails now, and not after the work
        temporary.write_bytes(_checked_file(model, onnx, size, photos, runtime, classes))
    return path


def _checked_file(
    model: ModelLike,
    onnx: bool,
    size: int | Shape | None,
    photos: Sequence[Path],
    runtime: str,
    classes: ClassesLike | None,
) -> bytes:
    original, dynamic = inference_copy(model, "cpu"), size is None
    x = probe(original, _TRACED_SHAPE, 2) if size is None else probe(original, as_shape(size))
    other = probe(original, _OTHER_SHAPE) if dynamic else x
    config = _config(original, x.shape[1], classes).to_json()
    folded = checked_fold(original, x, reference(original, x), runtime if onnx else "torch")
    try:
        if onnx:
            graph = to_onnx(folded, x, dynamic)
            graph.metadata_props.add(key=CONFIG_KEY, value=config)
            run: Any = open_session(data := graph.SerializeToString(), "onnxruntime")
        else:
            program, buffer = to_program(folded, x, dynamic), io.BytesIO()
            program.example_inputs = None
            torch.export.save(program, buffer, extra_files={"config.json": config})
            run, data = program.module(), buffer.getvalue()
        require_same(run(other), original(other))
    except Exception as error:  # the exporters raise anything
        reason = str(error).strip().partition("\n")[0]
        advice = " It may export at one fixed size." * dynamic
        raise MismatchError(f"This model cannot be exported: {reason}.{advice}") from error
    if photos:
        graph, cost = quantize(graph, photos, runtime)
        graph.metadata_props.add(key=INT8_KEY, value=json.dumps(cost))
        data = graph.SerializeToString()
        say(describe_cost(cost))
    return data


def _config(model: nn.Module, channels: int, given: ClassesLike | None) -> Config:
    classes = merge_classes(getattr(model, "classes", None), given)
    try:
        if "args" in getattr(model, "pretrained_cfg", {}):
            return current_config(model, classes)
        return plain_config(model, channels, classes)
    except ValueError as error:
        raise UsageError(f"Cannot export this model: {error}.") from error
