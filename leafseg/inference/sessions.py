"""ONNX Runtime and OpenVINO on the CPU, with their telemetry off."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leafseg.errors import missing_extra

Session = Callable[[Tensor], Tensor]
#: For each runtime, the extra that installs it, and the modules that it takes to export and run.
_NEEDS = {
    "onnxruntime": ("onnx", ("onnx", "onnxscript", "onnxruntime")),
    "openvino": ("openvino", ("onnx", "onnxscript", "openvino")),
}


def installed(runtime: str) -> bool:
    return all(map(find_spec, _NEEDS[runtime][1]))


def import_runtime(runtime: str) -> Any:
    """Both report their use to their makers by default, from the moment of import."""
    if not installed(runtime):
        raise missing_extra(runtime, _NEEDS[runtime][0])
    if runtime == "onnxruntime":
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        module = import_module(runtime)
        module.disable_telemetry_events()  # for Windows, and where it was imported before
        return module
    if "openvino_telemetry" in sys.modules:
        return import_module(runtime)
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        return import_module(runtime)  # it finds no telemetry package, and uses its own stub
    finally:
        del sys.modules["openvino_telemetry"]


def open_session(graph: bytes, runtime: str, precision: str = "fp32") -> Session:
    """A function from one photo's input to its logits, which takes a batch photo by photo."""
    run = _onnxruntime(graph) if runtime == "onnxruntime" else _openvino(graph, precision)

    def session(x: Tensor) -> Tensor:
        photos = x.detach().float().cpu().contiguous().numpy()
        logits = [run(photo[None]) for photo in photos]
        return torch.from_numpy(logits[0] if len(logits) == 1 else np.concatenate(logits))

    return session


def _onnxruntime(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    ort = import_runtime("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    # Its threads would otherwise spin after each call, on cores that the caller needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


@cache
def _core() -> Any:
    """One for the process. Each swaps the signal stack, and when several are freed out of order
    they leave a freed one in place, so that Ctrl-C becomes a segmentation fault.
    """
    return import_runtime("openvino").Core()


def _openvino(graph: bytes, precision: str) -> Callable[[np.ndarray], np.ndarray]:
    core = _core()
    options = {
        "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(graph), "CPU", options).create_infer_request()
    lock = threading.Lock()

    def run(x: np.ndarray) -> np.ndarray:
        with lock:
            return request.infer([x], share_inputs=True)[0]

    return run
