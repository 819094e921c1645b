"""A limit on the memory that building a model from an untrusted config may take."""

import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = {
    getattr(torch, name)
    for name in ("empty", "zeros", "ones", "full", "rand", "randn", "arange", "linspace", "eye")
}
_SPARE = 150_000_000  # timm builds classifiers that it then drops: VGG's has 124 M weights
_TENSOR_COST = 20_000  # so that a million tiny layers are refused too


class Allowance(TorchFunctionMode):
    """Refuses new tensors once those in use add up to far more than the stored weights."""

    def __init__(self, stored: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.left = _SPARE + 4 * sum(t.numel() + _TENSOR_COST for t in stored.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _FACTORIES:
            return func(*args, **kwargs)
        size = func(*args, **kwargs | {"device": "meta"}).numel()
        self.left -= size + _TENSOR_COST
        if self.left < 0:
            raise ValueError("it describes a model far larger than its weights")
        tensor = func(*args, **kwargs)
        # An encoder may be built whole several times, of which a decoder keeps only the start.
        weakref.finalize(tensor.untyped_storage(), self._refund, size)
        return tensor

    def _refund(self, size: int) -> None:
        self.left += size
