"""Whether a faster form of a model still computes what the model does."""

from collections.abc import Sequence
from numbers import Integral

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from leafseg.data.photos import Shape
from leafseg.data.preprocessing import Preprocessing
from leafseg.errors import LeafsegError, UsageError, WeightsError


class MismatchError(LeafsegError, RuntimeError):
    """An optimised or exported model does not give the original's logits."""


def as_shape(size: int | Shape) -> Shape:
    sides = size if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2 or not all(isinstance(n, Integral) and 32 <= n <= 8192 for n in sides):
        raise UsageError(f"size is a side, or a height and a width, from 32 to 8192: not {size}.")
    return int(sides[0]), int(sides[1])


def probe(model: nn.Module, shape: Shape, batch: int = 1) -> Tensor:
    """A seeded input for a model, with both areas and grain, as a normalised photo has."""
    convs = (m.in_channels for m in model.modules() if isinstance(m, nn.Conv2d))
    described = hasattr(model, "pretrained_cfg")
    channels = len(Preprocessing.of(model).mean) if described else next(convs, 3)
    generator = torch.Generator().manual_seed(0)
    areas = torch.randn(batch, channels, 7, 7, generator=generator)
    grain = torch.randn(batch, channels, *shape, generator=generator)
    x = F.interpolate(areas, shape, mode="bilinear") + 0.2 * grain
    return x.to(next((p.device for p in model.parameters()), "cpu"))


def reference(model: nn.Module, x: Tensor) -> Tensor:
    """The logits that a faster form must give."""
    logits = model(x)
    if not isinstance(logits, Tensor):
        raise UsageError("This takes a model that returns one tensor.")
    if not logits.isfinite().all():
        raise WeightsError("The model's output is not finite: its weights are damaged.")
    return logits


def require_same(logits: Tensor, expected: Tensor, precision: str = "fp32") -> None:
    """In fp32 every logit must be close. In fewer bits, their root mean square error must be."""
    if logits.shape != expected.shape:
        raise MismatchError(f"its output is {tuple(logits.shape)}, not {tuple(expected.shape)}")
    error = logits - expected
    if precision == "fp32":
        # On a GPU, PyTorch runs fp32 convolutions with the shorter mantissa of TF32.
        share = 1e-2 if expected.is_cuda else 1e-4
        found, allowed = error.abs().max(), share * expected.abs().max() + 1e-5
    else:
        found, allowed = error.square().mean().sqrt(), 0.03 * expected.square().mean().sqrt()
    if not found <= allowed:
        raise MismatchError(f"its logits are off by {found:.2g}, and {allowed:.2g} is allowed")
