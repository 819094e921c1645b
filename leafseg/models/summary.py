"""Sizes and costs of models."""

import json
import statistics
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from leafseg.models.checkpoint import CONFIG
from leafseg.models.config import read_config
from leafseg.models.factory import create_model
from leafseg.models.registry import get_entry

#: The parameters of each of leafseg's names with 3 classes, as building all takes a minute.
#: A name that it lacks is built. `examples/update_docs.py` adds new ones.
SIZES = Path(__file__).with_name("sizes.json")


@cache
def _published_sizes() -> dict[str, int]:
    return json.loads(SIZES.read_bytes())


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def parameters_of(name: str) -> int:
    return _published_sizes().get(name) or count_parameters(create_model(name))


def weights_of(name: str) -> dict[str, str]:
    """Each tag of an architecture with its licence or, for weights on the Hub, its source."""
    return {
        tag: read_config(Path(source.removeprefix("local-dir:")) / CONFIG, source).license
        if source.startswith("local-dir:")
        else source
        for tag, source in get_entry(name).weights.items()
    }


@torch.no_grad()
def count_flops(model: nn.Module, x: Tensor) -> int:
    """Of convolutions and matrix products, with a multiply and an add as two."""
    from torch.utils.flop_counter import FlopCounterMode  # without Triton, it logs a warning

    # The counter does not see into fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(x)
    return counter.get_total_flops()


@torch.no_grad()
def latency_ms(model: Callable[[Tensor], Tensor], x: Tensor, repeats: int = 7) -> float:
    """The median time of a forward pass, after three that warm up."""
    times = []
    for _ in range(repeats + 3):
        tick = time.perf_counter()
        out = model(x)
        out[(0,) * out.ndim].item()  # reading a value waits for a GPU to finish
        times.append(time.perf_counter() - tick)
    return 1000 * statistics.median(times[3:])
