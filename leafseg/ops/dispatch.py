"""Whether a call goes to an op's Triton kernel or to its PyTorch definition."""

from importlib.util import find_spec

import torch
from torch import Tensor

#: The ops whose kernels have been shown right on a real GPU, and faster there than their
#: definitions, by examples/benchmark_ops.py. The others run only with ``kernel=True``, which
#: `optimize` sets after checking both on the user's device.
PROVEN: tuple[str, ...] = ()

DEVICES = ("cuda",) if find_spec("triton") and not torch.version.hip else ()
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


@torch.compiler.assume_constant_result
def _exporting() -> bool:
    # Called for real and not traced: torch 2.11 traces is_exporting() as true in torch.compile.
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def runs_kernel(op: str, kernel: bool | None, x: Tensor) -> bool:
    """None means the op's default. An export, or an input that no kernel takes, never has one."""
    return (
        (op in PROVEN if kernel is None else kernel)
        and x.device.type in DEVICES
        and not _exporting()
        and x.dtype in _DTYPES
        and 0 < x.shape[0] < 2**16  # the batch is a grid's last axis
        and 0 < x.numel() // x.shape[0] < 2**31  # offsets inside a sample have 32 bits
    )
