"""Class ids at a photo's size, from logits at the model's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from leafseg.ops.dispatch import runs_kernel

#: Pixels at a time. On a CPU they stay in a core's cache. On a GPU they are worth the launches.
_CPU_CHUNK, _GPU_CHUNK = 1 << 17, 1 << 23


@torch.no_grad()
def upsample_argmax(logits: Tensor, size: tuple[int, int], kernel: bool | None = None) -> Tensor:
    """``interpolate(logits, size, mode="bilinear").argmax(1)`` as uint8, for up to 256 classes.

    Logits of that size never exist. A class that wins at four neighbouring points wins between
    them too, so only the pixels along outlines are interpolated.
    """
    if not 2 <= logits.shape[1] <= 256:
        raise ValueError(f"A uint8 mask takes 2 to 256 classes, not {logits.shape[1]}.")
    if runs_kernel("upsample_argmax", kernel, logits):
        from leafseg.ops.kernels.upsample_argmax import forward

        return forward(logits, *size)
    if torch.compiler.is_compiling():  # the compiler fuses it
        return _argmax(F.interpolate(logits.float(), size, mode="bilinear"))
    # With a rim, every pixel lies in a cell: the square between four points.
    logits = F.pad(logits.float().contiguous(), (1, 1, 1, 1), "replicate")
    coarse = _argmax(logits)
    rows, columns = (_Axis(logits.shape[2 + i] - 2, size[i], logits.device) for i in (0, 1))
    mask = coarse[:, :, columns.cell].index_select(1, rows.cell)

    corner = coarse[:, :-1, :-1]
    mixed = (corner != coarse[:, 1:, :-1]) | (corner != coarse[:, :-1, 1:])
    mixed |= corner != coarse[:, 1:, 1:]
    cells = (mixed & (rows.count > 0)[:, None] & (columns.count > 0)).nonzero()
    chunk = (_CPU_CHUNK if logits.is_cpu else _GPU_CHUNK) // (rows.most * columns.most)
    for n, i, j in (part.unbind(1) for part in cells.split(max(1, chunk))):
        y, x = rows.pixels(i)[:, :, None], columns.pixels(j)[:, None]
        across = columns.share[x][:, None]
        upper, lower = (
            logits[n, :, k, j][..., None, None].lerp(
                logits[n, :, k, j + 1][..., None, None], across
            )
            for k in (i, i + 1)
        )
        mask[n[:, None, None], y, x] = _argmax(torch.lerp(upper, lower, rows.share[y][:, None]))
    return mask


class _Axis:
    """For each pixel along one side, its cell and how far into the cell it lies."""

    def __init__(self, points: int, pixels: int, device: torch.device) -> None:
        place = (torch.arange(pixels, dtype=torch.float64) + 0.5) * (points / pixels) + 0.5
        self.cell, self.share = place.long().to(device), place.frac().float().to(device)
        self.count = self.cell.bincount(minlength=points + 1)
        self.end, self.most = self.count.cumsum(0), int(self.count.max())

    def pixels(self, cells: Tensor) -> Tensor:
        """Those of each cell. A cell with fewer than others repeats one."""
        back = torch.arange(self.most, device=cells.device).minimum(self.count[cells, None] - 1)
        return self.end[cells, None] - 1 - back


def _argmax(logits: Tensor) -> Tensor:
    """One class at a time, which on a CPU is many times faster than ``argmax`` over so few."""
    best, *others = logits.unbind(1)
    mask = torch.zeros_like(best, dtype=torch.uint8)
    for class_id, plane in enumerate(others, 1):
        mask = torch.maximum(mask, (plane > best).to(torch.uint8) * class_id)
        if class_id < len(others):
            best = torch.maximum(best, plane)
    return mask
