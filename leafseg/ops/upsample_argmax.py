"""Class ids at a photo's size, from logits at the model's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from leafseg.ops.dispatch import runs_kernel

#: On a CPU a strip stays in a core's cache. On a GPU it is worth its launches.
_CPU_STRIP, _GPU_STRIP = 1 << 17, 1 << 23


@torch.no_grad()
def upsample_argmax(logits: Tensor, size: tuple[int, int], kernel: bool | None = None) -> Tensor:
    """``interpolate(logits, size, mode="bilinear").argmax(1)`` as uint8, for up to 256 classes.

    Logits of that size never exist: the mask is made strip by strip.
    """
    (batch, classes, rows, _), (height, width) = logits.shape, size
    if not 2 <= classes <= 256:
        raise ValueError(f"A uint8 mask takes 2 to 256 classes, not {classes}.")
    if runs_kernel("upsample_argmax", kernel, logits):
        from leafseg.ops.kernels.upsample_argmax import forward

        return forward(logits, height, width)
    wide = F.interpolate(logits.float().contiguous(), (rows, width), mode="bilinear")
    source = ((torch.arange(height, device=wide.device) + 0.5) * (rows / height) - 0.5).clamp_min(0)
    if torch.compiler.is_compiling():  # the compiler fuses it
        return _strip(wide, source)
    strips = source.split(max(1, (_CPU_STRIP if wide.is_cpu else _GPU_STRIP) // (batch * width)))
    return torch.cat([_strip(wide, strip) for strip in strips], 1)


def _strip(wide: Tensor, source: Tensor) -> Tensor:
    """The mask's rows that lie at some fractional rows of ``wide``, one class at a time."""
    above = source.long()
    below, share = (above + 1).clamp_max(wide.shape[2] - 1), (source - above)[:, None]
    planes = (
        p.index_select(1, above).lerp_(p.index_select(1, below), share) for p in wide.unbind(1)
    )
    best = next(planes)
    mask = torch.zeros_like(best, dtype=torch.uint8)
    for class_id, plane in enumerate(planes, 1):
        mask = torch.maximum(mask, (plane > best).to(torch.uint8) * class_id)
        if class_id + 1 < wide.shape[1]:
            best = torch.maximum(best, plane)
    return mask
