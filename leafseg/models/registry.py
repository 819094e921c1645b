"""The names that `create_model` knows."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, overload

from torch import nn

from leafseg.errors import UsageError, missing_extra, suggest

Builder = TypeVar("Builder", bound=Callable[..., nn.Module])

_EXTRAS = {"baselines": "segmentation_models_pytorch"}


@dataclass(frozen=True)
class Entry:
    name: str
    builder: Callable[..., nn.Module]
    #: Tag to ``local-dir:`` or ``hf-hub:`` source. The first is the default.
    weights: Mapping[str, str]
    extra: str | None = None

    @property
    def available(self) -> bool:
        return self.extra is None or find_spec(_EXTRAS[self.extra]) is not None

    def resolve(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument of the builder: those given, and the defaults of the rest."""
        parameters = inspect.signature(self.builder).parameters.values()
        named = {p.name: p.default for p in parameters if p.kind != p.VAR_KEYWORD}
        if len(named) == len(parameters) and (unknown := given.keys() - named.keys()):
            name = min(unknown)
            raise UsageError(
                f"{self.name} has no argument {name!r}; it has {', '.join(named)}."
                + suggest(name, named)
            )
        for name, value in given.items():
            if isinstance(named.get(name), bool) and isinstance(value, str):  # any text is true
                raise UsageError(f"{name} is true or false, not {value!r}.")
        args = {**named, **given}
        if "pretrained" in args:  # a builder in timm's style; leafseg loads the weights itself
            args["pretrained"] = False
        if missing := [name for name, value in args.items() if value is inspect.Parameter.empty]:
            raise UsageError(f"{self.name} needs the argument {missing[0]!r}.")
        return args

    def build(self, args: Mapping[str, Any]) -> nn.Module:
        for name in ("num_classes", "in_chans"):
            if name in args and not (isinstance(args[name], int) and args[name] >= 1):
                raise UsageError(f"{name} must be a whole number from 1 up, not {args[name]!r}.")
        if not 0 <= args.get("drop_path_rate", 0) < 1:
            raise UsageError("drop_path_rate must be at least 0 and below 1.")
        return self.builder(**args)


_ENTRIES: dict[str, Entry] = {}


@overload
def register_model(
    builder: Builder,
    *,
    name: str | None = None,
    weights: Mapping[str, str] | None = None,
    extra: str | None = None,
) -> Builder: ...
@overload
def register_model(
    *, name: str | None = None, weights: Mapping[str, str] | None = None
) -> Callable[[Builder], Builder]: ...
def register_model(
    builder: Any = None,
    *,
    name: str | None = None,
    weights: Mapping[str, str] | None = None,
    extra: str | None = None,
) -> Any:
    """Make a function that builds a model known to `create_model`, under its own name.

    Its arguments must be JSON values, as they are stored in checkpoints. ``weights`` maps tags
    to ``local-dir:PATH`` or to ``hf-hub:ORG/REPO@REVISION``. ``extra`` names the leafseg extra
    that the builder needs.
    """
    if builder is None:
        return lambda builder: register_model(builder, name=name, weights=weights)
    name = name or builder.__name__
    if not re.fullmatch(r"[\w-]+", name):
        raise UsageError(f"A model's name has only letters, digits, _ and -, unlike {name!r}.")
    if name in _ENTRIES and _home(_ENTRIES[name].builder) != _home(builder):
        raise UsageError(f"A model called {name!r} is registered already.")
    for source in (weights or {}).values():
        if not re.fullmatch(r"local-dir:.+|hf-hub:.+@.+", source):
            raise UsageError(f"{source!r} is not local-dir:PATH or hf-hub:ORG/REPO@REVISION.")
    _ENTRIES[name] = Entry(name, builder, dict(weights or {}), extra)
    return builder


def _home(builder: Any) -> Any:
    """Equal for a function and its redefinition, as when a notebook cell runs again."""
    return (builder.__module__, builder.__qualname__) if inspect.isfunction(builder) else builder


def packaged(name: str) -> dict[str, str]:
    """The ``weights`` of an architecture that ship in ``leafseg/weights/<name>.<tag>``."""
    folders = sorted((Path(__file__).parent.parent / "weights").glob(f"{name}.*"))
    return {folder.suffix[1:]: f"local-dir:{folder}" for folder in folders}


def get_entry(name: str) -> Entry:
    if name not in _ENTRIES:
        raise UsageError(
            f"There is no model called {name!r}.{suggest(name, _ENTRIES)} `leafseg models` lists "
            "them. A model from another package is known once that package is imported."
        )
    entry = _ENTRIES[name]
    if not entry.available:
        raise missing_extra(name, str(entry.extra))
    return entry


def list_models(
    filter: str | Sequence[str] = "",
    *,
    pretrained: bool = False,
    exclude_filters: str | Sequence[str] = "",
) -> list[str]:
    """Names that match a wildcard, or any of several. With ``pretrained``, ``arch.tag`` names."""

    def matches(name: str, patterns: str | Sequence[str]) -> bool:
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatchcase(n, p) for p in patterns for n in (name, name.partition(".")[0]))

    entries = [entry for entry in _ENTRIES.values() if entry.available]
    names = (
        [f"{entry.name}.{tag}" for entry in entries for tag in entry.weights]
        if pretrained
        else [entry.name for entry in entries]
    )
    return sorted(
        name
        for name in names
        if matches(name, filter or "*") and not matches(name, exclude_filters)
    )
