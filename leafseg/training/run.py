"""A run's folder: its settings, its log, and the state from which it resumes."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from leafseg import __version__
from leafseg.data.record import SPLIT_FILE, THUMBNAILS
from leafseg.errors import TrainingError, UsageError
from leafseg.files import read_json, replacing, write_text
from leafseg.models import SegmentationModel, checkpoint, create_model
from leafseg.report.folders import claim_folder
from leafseg.training.recipes import Recipe

FORMAT_VERSION = 1
SETTINGS, STATE, LOG, CLASSES = "settings.json", "resume.safetensors", "log.csv", "classes.yaml"
_OWN_FILES = (
    *(SETTINGS, STATE, LOG, CLASSES, SPLIT_FILE, THUMBNAILS, *checkpoint.FILES),
    *("curves.png", "samples.jpg", "val", "test", "tensorboard"),
)


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as a path too: ``Predictor(run)``."""

    folder: Path
    #: The weights that it started from, in words.
    start: str
    #: Of the best checkpoint on the validation photos, as `Scores.to_dict` gives them.
    metrics: dict[str, Any] = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def model(self) -> SegmentationModel:
        """The best checkpoint, loaded anew."""
        return create_model(f"local-dir:{self.folder}")


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run's result, with no default left open."""

    #: The arguments of `open_dataset`, or None where a data set object was given.
    data: dict[str, str | None] | None
    model: str
    #: The starting model's ``config.json``.
    config: dict[str, Any]
    start: str
    recipe: Recipe
    #: A run lasts this long, or else ``recipe.epochs``.
    minutes: float | None
    seed: int
    freeze_encoder: bool
    tensorboard: bool
    processes: int
    device: str
    precision: str


class RunFolder:
    """Holds a lock on the folder, so that two runs cannot write to it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self._lock = FileLock(self.path / ".lock", blocking=False)

    def open(self, resume: bool, overwrite: bool) -> Settings | None:
        """Take the folder, and return the settings of the run to continue, if there is one."""
        claim_folder(self.path, "train")
        try:
            self._lock.acquire()
        except Timeout as error:
            raise TrainingError(f"Another run is writing to {self.path}.") from error
        if resume and (self.path / SETTINGS).exists():
            return self._read_settings()
        if not overwrite and self._has_progress():
            raise TrainingError(
                f"{self.path} already holds a run. Give --resume to continue it, --overwrite to "
                "replace it, or another --out."
            )
        return None

    def require_run(self) -> None:
        if not (self.path / SETTINGS).exists():
            raise UsageError(
                f"There is no run to resume in {self.path}. Give a data set to start one."
            )

    def require_other_than(self, start: Any) -> None:
        """A new run clears the folder before it has a model of its own."""
        place = start.pretrained_cfg.get("folder")
        if place and Path(place).resolve() == self.path.resolve():
            raise UsageError(
                f"{self.path} holds the model to start from, which a failed run would lose. Choose "
                "another --out."
            )

    def _has_progress(self) -> bool:
        """A run that failed before it had saved a step leaves nothing to lose."""
        if (self.path / checkpoint.WEIGHTS).exists():
            return True
        return self.resumable and self.read_state()[1]["step"] > 0

    @property
    def resumable(self) -> bool:
        return (self.path / SETTINGS).exists() and (self.path / STATE).exists()

    def close(self) -> None:
        self._lock.release()

    def clear(self) -> None:
        for path in (self.path / name for name in _OWN_FILES):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def write_settings(self, settings: Settings) -> None:
        head = {"format_version": FORMAT_VERSION, "leafseg_version": __version__}
        write_text(self.path / SETTINGS, json.dumps(head | asdict(settings), indent=2))

    def _read_settings(self) -> Settings:
        stored = read_json(self.path / SETTINGS)
        try:
            if stored["format_version"] > FORMAT_VERSION:
                raise TrainingError(f"A newer leafseg wrote {self.path}. Upgrade to resume it.")
            recipe = stored["recipe"]
            recipe["augmentations"] = tuple(map(tuple, recipe["augmentations"]))
            fields = {name: stored[name] for name in Settings.__dataclass_fields__}
            fields["recipe"] = Recipe(**recipe)
            return Settings(**fields)
        except (KeyError, TypeError) as error:
            raise TrainingError(f"{self.path / SETTINGS} is damaged: {error!r}.") from error

    @property
    def finished(self) -> bool:
        return (self.path / "val" / "scores.json").exists() and not (self.path / STATE).exists()

    def result(self) -> Run:
        metrics = read_json(self.path / "val" / "scores.json")
        return Run(self.path, self._read_settings().start, metrics)

    def write_state(self, tensors: dict[str, Tensor], position: dict[str, Any]) -> None:
        tensors = {key: t.detach().cpu().contiguous().clone() for key, t in tensors.items()}
        data = safetensors.torch.save(tensors, {"position": json.dumps(position)})
        with replacing(self.path / STATE) as temporary:
            temporary.write_bytes(data)

    def read_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        try:
            with safe_open(self.path / STATE, "pt") as file:
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["position"])
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise TrainingError(f"Cannot resume from {self.path / STATE}: {error}") from error

    def finish(self) -> None:
        """Drop the state, and what writes that were killed left behind."""
        for path in [*self.path.glob(".staging-*"), *self.path.glob(".*.safetensors")]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        (self.path / STATE).unlink()
