"""A module as a `torch.export` program or an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram


@contextmanager
def quiet() -> Iterator[None]:
    """The exporters comment on their own insides. The result is checked instead."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


@torch.no_grad()
def to_program(model: nn.Module, x: Tensor, dynamic: bool = False) -> ExportedProgram:
    """For inputs like ``x`` or, if ``dynamic``, for any batch, height and width."""
    if not dynamic:
        model(x)  # a folded model makes its matrices for this size, and the export stores them
    shapes = (dict.fromkeys((0, 2, 3), Dim.DYNAMIC),) if dynamic else None
    with quiet():
        program = torch.export.export(model, (x,), dynamic_shapes=shapes)
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # it holds paths on the user's machine
    return program


def to_onnx(model: nn.Module, x: Tensor, dynamic: bool = False) -> Any:
    """An ``onnx.ModelProto`` from ``image`` to ``logits``."""
    axes = ({0: "batch", 2: "height", 3: "width"},) if dynamic else None
    with quiet():
        exported = torch.onnx.export(
            to_program(model, x, dynamic),
            input_names=["image"],
            output_names=["logits"],
            dynamic_shapes=axes,
            opset_version=20,
            verbose=False,
        )
    assert exported is not None
    return exported.model_proto
