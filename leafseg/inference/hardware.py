"""This process's device, and its exchanges with the others that torchrun may have started."""

import atexit
import gc
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from torch import nn

from leafseg.errors import LeafsegError
from leafseg.inference.devices import fastest_dtype, pick_device, warm_allocator

T = TypeVar("T")


def _leave_group() -> None:
    """Stop the group's threads. One that frees a tensor while Python shuts down aborts it."""
    gc.collect()  # a wrapped model holds on to the group
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


class Hardware:
    """With one process, every exchange below returns at once, and accelerate is not loaded."""

    def __init__(self, device: str | None = None) -> None:
        self.device, self.rank, self.processes = pick_device(device), 0, 1
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs

            if not torch.distributed.is_initialized():
                atexit.register(_leave_group)
            self._accelerator = Accelerator(
                cpu=self.device.type != "cuda",
                # Some encoders have layers after their last feature map.
                kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
            )
            self.device = pick_device(str(self._accelerator.device))
            self.rank = self._accelerator.process_index
            self.processes = self._accelerator.num_processes
        self.dtype = fastest_dtype(self.device)
        warm_allocator()

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def wrap(self, model: nn.Module) -> nn.Module:
        """A model whose gradients are averaged over the processes."""
        return self._accelerator.prepare_model(model) if self.processes > 1 else model

    def gather(self, value: T) -> list[T]:
        """Every process's value, in rank order."""
        if self.processes == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def on_first(self, action: Callable[[], T]) -> T:
        """Do something in the first process only. All get its result, or its error."""
        if self.processes == 1:
            return action()
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = action()
            except (LeafsegError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def share(self, count: int) -> range:
        """This process's indices out of ``count``. No index is repeated to even them out."""
        return range(self.rank, count, self.processes)
