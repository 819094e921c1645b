"""Switch a Triton kernel on only where it proves right and faster on the user's own GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from leafseg.inference.checking import MismatchError, require_same
from leafseg.models.summary import latency_ms
from leafseg.ops import upsample_argmax
from leafseg.ops.dispatch import runs_kernel

_REPEATS, _MIN_GAIN = 20, 1.02


def choose_kernels(model: nn.Module, x: Tensor, logits: Tensor, precision: str) -> tuple[str, ...]:
    """Set the ``kernel`` of each layer that names a ``fused_op``, and return the ops that won."""
    if not runs_kernel("", True, x):
        return ()
    users: dict[str, list[nn.Module]] = {}
    for module in model.modules():
        if op := getattr(module, "fused_op", None):
            users.setdefault(op, []).append(module)
    won = []
    for op, layers in sorted(users.items()):
        run = partial(_with_kernel, model, layers)
        wins = _wins(run, x, lambda out: require_same(out, logits, precision))
        _switch(layers, wins)
        won += [op] * wins
    if logits.ndim == 4 and 2 <= logits.shape[1] <= 256:
        enlarge = partial(upsample_argmax, size=(3 * logits.shape[2] + 1, 3 * logits.shape[3] + 1))

        def require_same_mask(mask: Tensor) -> None:
            if (mask != enlarge(logits, kernel=False)).float().mean() > 1e-4:
                raise MismatchError

        won += ["upsample_argmax"] * _wins(enlarge, logits, require_same_mask)
    return tuple(won)


def _switch(users: list[Any], kernel: bool) -> None:
    for user in users:
        user.kernel = kernel


def _with_kernel(model: nn.Module, users: list[Any], x: Tensor, kernel: bool) -> Tensor:
    _switch(users, kernel)
    return model(x)


def _wins(run: Callable[..., Tensor], x: Tensor, check: Callable[[Tensor], None]) -> bool:
    try:
        check(run(x, kernel=True))
    except Exception:  # wrong, or Triton cannot build for this machine
        return False
    plain, fused = (latency_ms(partial(run, kernel=on), x, _REPEATS) for on in (False, True))
    return plain > _MIN_GAIN * fused
