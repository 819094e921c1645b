"""The channel gate behind ECA, SE and MFAB."""

from torch import Tensor

from leafseg.ops.dispatch import runs_kernel


def channel_gate(x: Tensor, logits: Tensor, kernel: bool | None = None) -> Tensor:
    """Scale an (N, C, H, W) map by the summed sigmoids of (N, gates, C) logits."""
    if runs_kernel("channel_gate", kernel, x):
        from leafseg.ops.kernels.channel_gate import forward

        return forward(x, logits)
    return x * logits.sigmoid().sum(1, dtype=logits.dtype)[:, :, None, None]
