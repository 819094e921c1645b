"""An ONNX graph in int8, and what that costs on the user's own photos."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from leafseg.data.inputs import find_photos
from leafseg.data.photos import read_photo
from leafseg.data.preprocessing import Preprocessing
from leafseg.files import StrPath
from leafseg.inference.onnx_file import as_model
from leafseg.inference.predictor import Predictor
from leafseg.inference.tracing import quiet
from leafseg.measure import Tally
from leafseg.measure.scores import without_nan
from leafseg.models.base import pad_to
from leafseg.report.tables import percent

_MAX_PHOTOS = 64
_KINDS = ("Conv", "ConvTranspose", "MatMul", "Gemm")


def choose_photos(inputs: StrPath | Sequence[StrPath]) -> list[Path]:
    """Some from all over the folders. One that cannot be read fails now."""
    photos = find_photos(inputs).paths
    photos = [photos[i] for i in np.unique(np.linspace(0, len(photos) - 1, _MAX_PHOTOS, dtype=int))]
    for photo in photos:
        read_photo(photo, 1)
    return photos


def quantize(graph: Any, photos: Sequence[Path], runtime: str) -> tuple[Any, dict[str, Any]]:
    """Every other photo calibrates. On the rest, the masks are compared with the fp32 graph's."""
    import onnx
    from onnxruntime import quantization

    exact = Predictor(as_model(graph, "the export", "onnxruntime", "fp32"))
    inputs = ({"image": _input(exact.preprocessing, photo)} for photo in photos[::2])
    with tempfile.TemporaryDirectory() as folder, quiet():
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, source)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=_worth_quantizing(graph.graph),
            # OpenVINO fuses more where only inputs are rounded. ONNX Runtime needs both ends.
            extra_options={
                "OpTypesToExcludeOutputQuantization": [*_KINDS] * (runtime == "openvino")
            },
        )
        small = onnx.load(target)
    rough = Predictor(as_model(small, "the export", "onnxruntime", "fp32"))
    tally = Tally(exact.mask_classes)
    for photo in photos[1::2] or photos:
        decoded = exact.read(photo)
        tally.add(photo.name, exact.segment(decoded).mask, rough.segment(decoded).mask)
    scores = tally.scores()
    shifts = [abs(a - b) for a, b in scores.severities]
    cost = {
        "calibration_photos": len(photos[::2]),
        "compared_photos": len(scores.photos),
        "pixel_agreement": scores.pa,
        "iou_with_fp32": scores.iou,
        "mean_severity_change": float(np.mean(shifts)) if shifts else None,
        "max_severity_change": max(shifts, default=None),
    }
    return small, without_nan(cost)


def _input(preprocessing: Preprocessing, photo: Path) -> np.ndarray:
    x = preprocessing(photo)[0][None]
    return (pad_to(x, *preprocessing.fixed) if preprocessing.fixed else x).numpy()


def _worth_quantizing(graph: Any) -> list[str]:
    """The layers with weights but the last two, whose rounding would go straight to the logits."""
    weights = {tensor.name for tensor in graph.initializer}
    return [n.name for n in graph.node if n.op_type in _KINDS and n.input[1] in weights][:-2]


def describe_cost(cost: dict[str, Any]) -> str:
    ious = ", ".join(f"{name} {percent(iou)}" for name, iou in cost["iou_with_fp32"].items())
    text = (
        f"int8 against fp32 on {cost['compared_photos']} photo(s): "
        f"{100 * cost['pixel_agreement']:.2f}% of the pixels agree; IoU {ious}."
    )
    if cost["max_severity_change"] is not None:
        text += (
            f" Severity moves by {cost['mean_severity_change']:.2f} points on average, and by "
            f"{cost['max_severity_change']:.2f} at most."
        )
    return text
