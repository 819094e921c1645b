"""Optimizers."""

from collections.abc import Iterable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import nn
from torch.optim import Optimizer

from leafseg.inference.devices import fastest_dtype
from leafseg.layers.mix import AxisMix
from leafseg.training.recipes import Recipe

_QUINTIC = [(3.4445, -4.7750, 2.0315)]
#: On a CPU, orthogonalising a matrix with more rows and columns than this outweighs the step.
_MAX_CPU_RANK = 320


class Muon(Optimizer):
    """Momentum, orthogonalised, and scaled to take AdamW's learning rates.

    timm's and torch's always iterate in bf16, which most CPUs only emulate, many times slower.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, momentum: float = 0.9) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                average = self.state[p].setdefault("momentum", torch.zeros_like(p))
                average.lerp_(p.grad, 1 - group["momentum"])
                ahead = p.grad.lerp(average, group["momentum"]).reshape(len(p), -1)
                native = fastest_dtype(p.device) == torch.bfloat16
                dtype = torch.bfloat16 if native else torch.float32
                update = zeropower_via_newtonschulz(ahead, 5, _QUINTIC, dtype=dtype)
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(update.reshape(p.shape), alpha=group["lr"] * 0.2 * max(ahead.shape) ** 0.5)


def make_optimizers(model: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Each parameter group has a ``peak_lr``, for the schedule to scale."""
    assert recipe.lr is not None and recipe.encoder_lr_scale is not None
    # These matrices are maps of positions, whose directions should not all count the same.
    spatial = {p for m in model.modules() if isinstance(m, AxisMix) for p in m.parameters()}
    groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
    for name, p in model.named_parameters():
        if not p.requires_grad:
            continue
        rank = min(len(p), p[0].numel()) if p.ndim > 1 and p.shape[1] > 1 else 0
        muon = (
            recipe.optimizer == "muon"
            and 1 < rank <= (_MAX_CPU_RANK if p.is_cpu else rank)
            and p not in spatial
            and not name.startswith("head.")
        )
        lr = recipe.lr * (recipe.encoder_lr_scale if name.startswith("encoder.") else 1)
        groups.setdefault((muon, lr, recipe.weight_decay * (p.ndim > 1)), []).append(p)
    muon_groups, adam_groups = (
        [
            {"params": params, "peak_lr": lr, "weight_decay": decay}
            for (muon, lr, decay), params in groups.items()
            if muon == wanted
        ]
        for wanted in (True, False)
    )
    adam = torch.optim.AdamW(adam_groups, recipe.lr, foreach=True)
    return [adam, Muon(muon_groups, recipe.lr)] if muon_groups else [adam]
