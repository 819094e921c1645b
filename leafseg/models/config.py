"""A checkpoint's ``config.json``: its fields, and the checks on one from an unknown hand."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from leafseg import __version__
from leafseg.classes import Class, Classes
from leafseg.errors import WeightsError

FORMAT_VERSION = 1
MAX_CONFIG_BYTES = 1 << 20
DEFAULT_SIZE = 512
MIN_SIZE, MAX_SIZE = 32, 4096
UNKNOWN_LICENSE = "unknown"


def for_channels(values: Any, channels: int) -> tuple[float, ...]:
    """Statistics of each input channel, repeated in the order in which the stem's filters are."""
    if channels == 1:
        return (sum(values) / len(values),)
    return tuple(values[i % len(values)] for i in range(channels))


@dataclass
class Config:
    architecture: str
    args: dict[str, Any]
    classes: Classes | None = None
    #: Photos are resized to about ``size`` x ``size`` pixels, then normalised.
    size: int = DEFAULT_SIZE
    mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    std: tuple[float, ...] = IMAGENET_DEFAULT_STD
    metrics: dict[str, Any] = field(default_factory=dict)
    license: str = UNKNOWN_LICENSE
    #: The ``name`` and ``license`` of the weights that these started from, oldest first.
    origins: list[dict[str, str]] = field(default_factory=list)
    #: Headings and plain text for the model card.
    notes: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _expect(isinstance(self.architecture, str), "architecture must be a name")
        _expect(isinstance(self.args, dict), "args must be an object")
        _expect(isinstance(self.metrics, dict), "metrics must be an object")
        _expect(isinstance(self.license, str), "license must be text")
        _expect(_is_text_map(self.notes), "notes must map headings to text")
        _expect(
            all(_is_text_map(o) and o.keys() == {"name", "license"} for o in self.origins),
            "each of the origins needs a name and a license",
        )
        _expect(
            isinstance(self.size, int) and MIN_SIZE <= self.size <= MAX_SIZE,
            f"the input size must be from {MIN_SIZE} to {MAX_SIZE}",
        )
        self.mean, self.std = tuple(map(float, self.mean)), tuple(map(float, self.std))
        _expect(
            len(self.mean) == len(self.std) == self.args.get("in_chans", len(self.mean))
            and all(map(math.isfinite, self.mean + self.std))
            and min(self.std) > 0,
            "mean and std need one finite number for each input channel, and std must be positive",
        )
        if self.classes is not None and (outputs := self.args.get("num_classes")):
            # One output channel is a sigmoid's logit, and so tells two classes apart.
            _expect(
                len(self.classes) == max(outputs, 2),
                f"{len(self.classes)} classes are named for a model with {outputs} outputs",
            )

    def to_pretrained_cfg(self) -> dict[str, Any]:
        """The flat form on a model, with the keys that timm's tools look for."""
        cfg = asdict(self)
        del cfg["classes"], cfg["size"]
        return cfg | {
            "num_classes": self.args.get("num_classes"),
            "input_size": (len(self.mean), self.size, self.size),
            "interpolation": "bilinear",
            "classifier": "head",
            "crop_pct": 1.0,
            "fixed_input_size": False,
        }

    @classmethod
    def from_pretrained_cfg(cls, cfg: dict[str, Any], classes: Classes | None) -> "Config":
        shared = {name: cfg[name] for name in cls.__dataclass_fields__ if name in cfg}
        return cls(**shared, classes=classes, size=round(math.prod(cfg["input_size"][-2:]) ** 0.5))

    def to_json(self) -> str:
        classes = self.classes and [{"name": c.name, "role": c.role} for c in self.classes]
        document = {
            "format": "leafseg",
            "format_version": FORMAT_VERSION,
            "leafseg_version": __version__,
            "architecture": self.architecture,
            "args": self.args,
            "classes": classes,
            "preprocessing": {"size": self.size, "mean": self.mean, "std": self.std},
            "metrics": self.metrics,
            "license": self.license,
            "origins": self.origins,
            "notes": self.notes,
        }
        return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_config(path: Path, label: str) -> Config:
    """Parse and check ``config.json``. ``label`` names the checkpoint in messages."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
        _expect(len(text) <= MAX_CONFIG_BYTES, "it is larger than 1 MB")
        data = json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise WeightsError(f"The config.json of {label} is damaged: {error}") from error
    return parse_config(data, label)


def parse_config(data: Any, label: str) -> Config:
    try:
        if not isinstance(data, dict) or data.get("format") != "leafseg":
            raise WeightsError(f"{label} is not a leafseg checkpoint: another tool wrote it.")
        version = data["format_version"]
        _expect(isinstance(version, int) and version >= 1, "format_version must be a number")
        if version > FORMAT_VERSION:
            raise WeightsError(
                f"{label} has the newer format version {version}; this leafseg reads up to "
                f"{FORMAT_VERSION}. Upgrade leafseg."
            )
        classes = data["classes"] and Classes(tuple(Class(**entry) for entry in data["classes"]))
        return Config(
            classes=classes or None,
            **{name: data["preprocessing"][name] for name in ("size", "mean", "std")},
            **{
                name: data[name]
                for name in ("architecture", "args", "metrics", "license", "origins", "notes")
            },
        )
    except KeyError as error:
        raise WeightsError(f"The config.json of {label} lacks {error}.") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise WeightsError(f"The config.json of {label} is damaged: {error}") from error


def _is_text_map(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())


def _expect(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
