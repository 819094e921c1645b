"""The training loop."""

import math
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any

import torch
from timm.utils import ModelEmaV3
from torch import Tensor, nn

from leafseg.data.augment import Pair
from leafseg.data.dataset import LeafDataset
from leafseg.data.parallel import MAX_THREADS, prefetch
from leafseg.errors import TrainingError
from leafseg.inference.hardware import Hardware
from leafseg.measure import Scores, Tally
from leafseg.models import save_model
from leafseg.progress import progress_bar, say
from leafseg.report.tables import percent, write_csv
from leafseg.training.batches import CACHE_BYTES, Batches, PhotoCache
from leafseg.training.losses import SumOfLosses
from leafseg.training.optim import make_optimizers
from leafseg.training.run import LOG, RunFolder, Settings

SAVE_SECONDS = 30
_LOG_ROWS_PER_VALIDATION = 5
#: Fewer val photos favour an early checkpoint by chance, so a later one may score this much less.
_FEW_VAL_PHOTOS, _DOUBT = 10, 0.05
_DIVERGED = 1000  # a loss that no model near its data reaches


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    #: The share of the schedule that is done.
    progress: float = 0.0
    seconds: float = 0.0
    best_miou: float = -1.0
    #: Since the log's last row: steps, summed loss, and seconds in all and waiting for photos.
    pending: list[float] = field(default_factory=lambda: [0, 0.0, 0.0, 0.0])
    log: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        data: LeafDataset,
        settings: Settings,
        folder: RunFolder,
        hardware: Hardware,
    ) -> None:
        self.settings, self.recipe, self.folder = settings, settings.recipe, folder
        self.hardware, self.data = hardware, data
        self.model = model.to(hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = ModelEmaV3(model, 0.999, use_warmup=True) if self.recipe.ema else None
        self.optimizers = make_optimizers(model, self.recipe)
        self.scaler = torch.amp.GradScaler(enabled=hardware.dtype == torch.float16)
        self.loss = SumOfLosses(self.recipe.loss)
        self.batches = Batches(
            data.split("train"), self.recipe, settings.seed, hardware.rank, hardware.processes
        )
        self.position = Position()

        assert self.recipe.epochs is not None
        self.steps = math.ceil(self.recipe.epochs * self.batches.epoch_length / self.batches.stride)
        # Checks and their photos grow with the run, and stay a small part of it.
        length = settings.minutes or self.steps / 250
        self.validations = round(min(max(length, 4), 40))
        self.val = PhotoCache(
            data.split("val").spread(max(24, round(4 * length))), CACHE_BYTES // 4
        )

    @property
    def trained(self) -> nn.Module:
        """The weights that are scored and saved."""
        return self.average.module if self.average else self.model

    def run(self, began: float, reserve: float) -> None:
        """Train to the end of the schedule.

        ``began`` is when this attempt at the run started, on the monotonic clock. A run set in
        minutes leaves ``reserve`` seconds of them for scoring.
        """
        position, started = self.position, time.monotonic()
        earlier, done, saved = position.seconds, position.progress, started
        total = 60 * (self.settings.minutes or 0)
        # Where checking a huge data set has used up the time, training still gets half of it.
        allowed = max(total - earlier - (started - began) - reserve, total * (1 - done) / 2, 1e-3)
        wrapped, rows = self.hardware.wrap(self.model), self.validations * _LOG_ROWS_PER_VALIDATION
        with (
            _interrupts() as signals,
            progress_bar() as bar,
            closing(self._stream()) as batches,
            warnings.catch_warnings(),
        ):
            # DDP compares the strides of a 1x1 kernel's single tap.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            task = bar.add_task("Training", total=1)
            while position.progress < 1:
                before, tick = position.progress, time.monotonic()
                batch = next(batches)
                waited = time.monotonic() - tick
                loss = self._step(wrapped, batch)
                now = time.monotonic()
                reports = self.hardware.gather((loss, now - started, now - saved, bool(signals)))
                loss = sum(report[0] for report in reports) / len(reports)
                _, elapsed, unsaved, _ = reports[0]  # the first process's clock decides for all
                if not loss < _DIVERGED:
                    raise TrainingError(
                        f"Training diverged at step {position.step + 1}: the loss is {loss:.3g}. "
                        f"Train again with a lower --lr than {self.recipe.lr:g}."
                    )
                position.step += 1
                share = (
                    done + (1 - done) * elapsed / allowed if total else position.step / self.steps
                )
                position.progress, position.seconds = min(share, 1), earlier + now - began
                for i, value in enumerate((1, loss, now - tick, waited)):
                    position.pending[i] += value
                bar.update(task, completed=position.progress, description=f"Loss {loss:.3f}")

                validate = _passes(before, position.progress, self.validations)
                if validate or _passes(before, position.progress, rows):
                    self._log(self._validate() if validate else None)
                stop = any(report[3] for report in reports)
                if validate or stop or unsaved > SAVE_SECONDS:
                    self.hardware.on_first(self.save)
                    saved = time.monotonic()
                if stop:
                    say("Stopped and saved. Continue with --resume.")
                    raise KeyboardInterrupt

    def _stream(self) -> Any:
        steps = count(self.position.step)
        if self.hardware.device.type != "cpu":
            yield from prefetch(self.batches, steps)
        # On a CPU the step uses every core, so the cores take turns instead of overlapping.
        with ThreadPoolExecutor(min(torch.get_num_threads(), MAX_THREADS)) as pool:
            yield from (self.batches(step, pool) for step in steps)

    def _step(self, model: nn.Module, batch: Pair) -> float:
        photos, masks = (torch.from_numpy(array).to(self.hardware.device) for array in batch)
        # Drop path and dropout draw the same in a resumed run as in an unbroken one.
        place = self.position.step * self.hardware.processes + self.hardware.rank
        torch.manual_seed(hash((self.settings.seed, place)))
        assert self.recipe.fix_norms is not None
        if self.position.progress >= self.recipe.fix_norms:
            for norm in (m for m in self.model.modules() if isinstance(m, nn.BatchNorm2d)):
                norm.eval()
        with self.hardware.autocast():
            logits = model(self.data.preprocessing.normalise(photos))
        loss = self.loss(logits, masks)
        self.model.zero_grad()
        self.scaler.scale(loss).backward()
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        if self.recipe.clip_grad:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_grad)
        self.lr_factor = self.recipe.lr_factor(self.position.progress)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self.lr_factor
            self.scaler.step(optimizer)
        self.scaler.update()
        if self.average:
            self.average.update(self.model, self.position.step + 1)
        return loss.item()

    @torch.no_grad()
    def _validate(self) -> Scores:
        """Score at the input size, and keep the weights if they are the best so far."""
        model, counts = self.trained.eval(), Tally(self.data.classes)
        if self.hardware.processes > 1:  # each has its own BatchNorm statistics, and one is saved
            own = {key: buffer.cpu() for key, buffer in model.named_buffers()}
            model.load_state_dict(self.hardware.on_first(lambda: own), strict=False)
        for index in self.hardware.share(len(self.val.data)):
            item = self.val[index]
            x = torch.from_numpy(item.photo).to(self.hardware.device)[None]
            with self.hardware.autocast():
                logits = model(self.data.preprocessing.normalise(x))[0]
            predicted = logits.max(0).indices.to("cpu", torch.uint8).numpy()
            counts.add(self.val.data.records[index].name, item.mask, predicted)
        self.model.train()
        first, *others = self.hardware.gather(counts)
        scores = first.scores(*others)
        miou = 0.0 if math.isnan(scores.miou) else scores.miou
        doubt = _DOUBT * (len(self.val.data) < _FEW_VAL_PHOTOS)
        if miou >= self.position.best_miou - doubt:
            self.hardware.on_first(self._save_best)
            self.position.best_miou = max(miou, self.position.best_miou)
        return scores

    def _save_best(self) -> None:
        self._require_finite()
        save_model(self.trained, self.folder.path, metrics={}, notes={})

    def _require_finite(self) -> None:
        if not all(t.isfinite().all() for t in self.model.state_dict().values()):
            raise TrainingError(
                "Training diverged: the weights are no longer finite. Train again with a lower "
                f"--lr than {self.recipe.lr:g}."
            )

    def _log(self, scores: Scores | None) -> None:
        position = self.position
        steps, loss, seconds, waited = position.pending
        row = {
            "epoch": position.step * self.batches.stride / self.batches.epoch_length,
            "step": position.step,
            "seconds": position.seconds,
            "lr": (self.recipe.lr or 0) * self.lr_factor,
            "loss": loss / steps,
            "input_share": waited / seconds,
        }
        if scores:
            row |= {"val_miou": scores.miou, **{f"val_iou_{k}": v for k, v in scores.iou.items()}}
            ious = ", ".join(f"{name} {percent(iou)}" for name, iou in scores.iou.items())
            when = f"{position.progress:4.0%}  epoch {row['epoch']:.1f}"
            say(f"{when}  loss {row['loss']:.3f}  IoU {ious}")
        position.log.append(row)
        position.pending = [0, 0.0, 0.0, 0.0]
        self.hardware.on_first(lambda: self._write_log(row))

    def _write_log(self, row: dict[str, Any]) -> None:
        write_csv(self.folder.path / LOG, self.position.log)
        if self.settings.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            if not hasattr(self, "_board"):
                self._board = SummaryWriter(
                    self.folder.path / "tensorboard", purge_step=row["step"]
                )
            for name, value in row.items():
                self._board.add_scalar(name, value, row["step"])
            self._board.flush()

    def _modules(self) -> dict[str, nn.Module]:
        return {"model": self.model} | ({"average": self.trained} if self.average else {})

    def save(self) -> None:
        """Store all that the next step depends on."""
        self._require_finite()
        tensors = {
            f"{prefix}/{key}": tensor
            for prefix, module in self._modules().items()
            for key, tensor in module.state_dict().items()
        }
        for i, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{i}/{index}/{key}": value for key, value in state.items()}
        self.folder.write_state(
            tensors, asdict(self.position) | {"scaler": self.scaler.state_dict()}
        )

    def restore(self, tensors: dict[str, Tensor], position: dict[str, Any]) -> None:
        for prefix, module in self._modules().items():
            module.load_state_dict(part(tensors, prefix))
        for i, optimizer in enumerate(self.optimizers):
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            state: dict[int, dict[str, Tensor]] = {}
            for name, tensor in part(tensors, f"optimizer{i}").items():
                index, key = name.split("/")
                like = parameters[int(index)]
                # In the parameter's memory layout, as rounding depends on that.
                fitted = torch.empty_like(like).copy_(tensor) if tensor.ndim else tensor
                state.setdefault(int(index), {})[key] = fitted
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if scaler := position.pop("scaler"):
            self.scaler.load_state_dict(scaler)
        self.position = Position(**position)


def part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.partition("/")[2]: t for k, t in tensors.items() if k.startswith(f"{prefix}/")}


def _passes(before: float, after: float, marks: int) -> bool:
    """Whether progress has reached another of some evenly spaced marks."""
    return int(after * marks) > int(before * marks)


@contextmanager
def _interrupts() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of dying in mid-step. A second one stops at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    watched = (signal.SIGINT, signal.SIGTERM)
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.signal(number, note) for number in watched if in_main}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
