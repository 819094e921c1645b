"""An ONNX file from `export`, as a model."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from leafseg.errors import UsageError, WeightsError
from leafseg.inference.checking import MismatchError, require_same
from leafseg.inference.folding.convs import ONNX_FORMS
from leafseg.inference.optimizing import Optimized, precisions, require_choices
from leafseg.inference.sessions import Session, open_session
from leafseg.models.base import crop, pad_to
from leafseg.models.config import parse_config

#: Keys of the file's metadata: the checkpoint's ``config.json``, and what int8 cost.
CONFIG_KEY, INT8_KEY = "leafseg", "leafseg_int8"


def open_onnx(path: Path, runtime: str = "onnxruntime", precision: str = "fp32") -> Optimized:
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"Loading {path} would unpickle it. Give a checkpoint or an .onnx file.")
    runtime = "onnxruntime" if runtime == "auto" else runtime
    require_choices(runtime, precision)
    if runtime not in ONNX_FORMS:
        raise UsageError(f"An .onnx file runs in {' or '.join(ONNX_FORMS)}, not in {runtime}.")
    import onnx

    try:
        return as_model(onnx.load_from_string(path.read_bytes()), str(path), runtime, precision)
    except WeightsError:
        raise
    except Exception as error:  # protobuf and the runtimes have many types of error
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise WeightsError(f"Cannot open {path}: {reason}") from error


def as_model(graph: Any, label: str, runtime: str, precision: str) -> Optimized:
    """A file of a fixed size takes smaller inputs too, and repeats their last row and column."""
    stored = {entry.key: entry.value for entry in graph.metadata_props}
    if CONFIG_KEY not in stored:
        raise WeightsError(
            f"{label} has no classes or preprocessing. Write it with leafseg export."
        )
    config = parse_config(json.loads(stored[CONFIG_KEY]), label)
    height, width = (axis.dim_value for axis in graph.graph.input[0].type.tensor_type.shape.dim[2:])
    if precision == "auto":
        precision = precisions(runtime, torch.device("cpu"))[0]
    data = graph.SerializeToString()
    session = open_session(data, runtime, precision)
    stated = "int8" if INT8_KEY in stored else precision
    if runtime != "onnxruntime":
        reference = open_session(data, "onnxruntime")
        session = _checked(session, reference, stated, f"{label} fails in {runtime}")

    def padded(x: Tensor) -> Tensor:
        size = x.shape[2], x.shape[3]
        if size[0] > height or size[1] > width:
            raise UsageError(f"{label} takes inputs up to {height} x {width}, not {size}.")
        return crop(session(pad_to(x, height, width)), size)

    model = Optimized(padded if height else session, runtime, stated)
    model.classes, model.pretrained_cfg = config.classes, config.to_pretrained_cfg()
    model.pretrained_cfg["fixed_shape"] = (height, width) if height else None
    model.outputs = graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    model.digest = hashlib.sha256(data).hexdigest()
    del model.pretrained_cfg["args"]
    return model


def _checked(session: Session, reference: Session, precision: str, failure: str) -> Session:
    """`export` checked the file in ONNX Runtime. Another runtime must agree, at each new size."""
    sizes = set()

    def run(x: Tensor) -> Tensor:
        logits = session(x)
        if x.shape[2:] not in sizes:
            try:
                require_same(logits[:1], reference(x[:1]), precision)
            except MismatchError as error:
                raise MismatchError(f"{failure}: {error}. Use onnxruntime.") from error
            sizes.add(x.shape[2:])
        return logits

    return run
