"""Which device to compute on, in which precision, and its memory."""

import os

import torch

from leafseg.errors import UsageError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device asked for or, by default, CUDA, else Apple's MPS, else the CPU."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name in (None, "auto"):
        name = next(kind for kind, there in present.items() if there)
    if str(name) == "cuda" and "LOCAL_RANK" in os.environ:  # under torchrun, each takes its own
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    kind, _, index = str(name).partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if not present.get(kind) or index not in ("", *map(str, range(count))):
        options = ", ".join(kind for kind, there in present.items() if there)
        raise UsageError(f"This machine has no device {str(name)!r}. It has: {options}.")
    return torch.device(str(name))


def fastest_dtype(device: torch.device) -> torch.dtype:
    """A 16-bit type where the hardware computes it natively, and else fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def warm_allocator() -> None:
    """Free one large block, so that glibc reuses blocks up to that size from then on.

    It would otherwise return each feature map to the system, and the page faults of getting it
    back can double a small model's time on a CPU.
    """
    torch.empty(31 << 20, dtype=torch.uint8)
