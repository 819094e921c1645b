"""Class names, roles and colours, and the ``classes.yaml`` file that states them."""

import colorsys
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union, overload

import yaml

from leafseg.errors import DataError, suggest
from leafseg.files import StrPath

#: The id of pixels that count neither in the loss nor in scores.
IGNORE = 255
#: The name under which annotations and ``classes.yaml`` refer to those pixels.
IGNORE_NAME = "__ignore__"
ROLES = ("background", "leaf", "lesion", "other")

Colour = tuple[int, int, int]
ClassesLike = Union["Classes", StrPath, Mapping[str, Any], Sequence[str]]

# Only words that name a role. "Rust" or "spot" may well be a lesion, but that would be a guess.
_PLAIN_NAMES = {
    "background": ("background", "bg"),
    "leaf": ("leaf", "leaves", "healthyleaf", "healthytissue", "leaftissue"),
    "lesion": ("lesion", "lesions", "disease", "diseased", "diseasedarea", "symptom", "symptoms"),
}
_LESION_COLOURS = [(230, 25, 35), (255, 190, 0), (60, 110, 255), (235, 60, 235), (0, 225, 225)]


def name_key(name: str) -> str:
    """What is left of a name without case, spacing, underscores and hyphens."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def plain_role(name: str) -> str | None:
    """The role that a name states outright, if any."""
    return next((role for role, names in _PLAIN_NAMES.items() if name_key(name) in names), None)


@dataclass(frozen=True)
class Class:
    name: str
    #: One of `ROLES`, or None while it is not known.
    role: str | None = None
    #: What stands for the class in annotations: mask indices, "#rrggbb" colours or labels.
    values: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Classes(Sequence[Class]):
    """The classes of a model or a data set. A class's id is its position."""

    entries: tuple[Class, ...]
    #: What stands for ignored pixels in annotations.
    ignored: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if not 2 <= len(self) <= IGNORE:
            raise DataError(f"There must be 2 to {IGNORE} classes, not {len(self)}.")
        seen: dict[str, str] = {}
        for entry in self:
            if not isinstance(entry.name, str) or not entry.name.strip():
                raise DataError("Every class needs a name.")
            if entry.role is not None and entry.role not in ROLES:
                raise DataError(
                    f"Class {entry.name!r} has the role {entry.role!r}, which is none of "
                    f"{', '.join(ROLES)}.{suggest(str(entry.role), ROLES)}"
                )
            if (key := name_key(entry.name)) in seen:
                raise DataError(f"{seen[key]!r} and {entry.name!r} name the same class.")
            seen[key] = entry.name

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Class: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Class, ...]: ...

    def __getitem__(self, index: Any) -> Any:
        return self.entries[index]

    def __iter__(self) -> Iterator[Class]:
        return iter(self.entries)

    @classmethod
    def of(cls, source: ClassesLike) -> "Classes":
        """From a ``classes.yaml`` path, a mapping of that form, ``{name: role}``, or names."""
        if isinstance(source, Classes):
            return source
        if isinstance(source, (str, os.PathLike)):
            return _read_yaml(Path(source))
        if not isinstance(source, Iterable):
            raise DataError(f"classes takes names, not {source!r}. For a count, give num_classes.")
        return _from_items(
            source.items() if isinstance(source, Mapping) else [(name, None) for name in source]
        )

    @classmethod
    def numbered(cls, count: int) -> "Classes":
        """For outputs that no one has named."""
        return cls(tuple(Class(f"class_{i}") for i in range(count)))

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self]

    @property
    def roles(self) -> list[str | None]:
        return [entry.role for entry in self]

    def ids(self, role: str | None) -> list[int]:
        return [i for i, entry in enumerate(self) if entry.role == role]

    def counterparts(self, given: "Classes") -> list[Class | None]:
        """For each class of a model, the one that stands for it among those that a user gives.

        That is its namesake. A class with no role yet may have been renamed, as class_2 to rust,
        and then its value tells which it was.
        """
        by_name = {name_key(entry.name): entry for entry in given}
        by_value = {
            name_key(name): entry
            for entry in given
            for value in entry.values
            for name in (value, f"class_{value.lstrip('#')}")
        }
        if None in self.roles and not self.ids("leaf"):  # then 0 was only taken for background
            zero = by_value.get("0") or by_value.get("#000000")
            by_name = ({"background": zero} if zero else {}) | by_name
        return [
            by_name.get(key := name_key(entry.name)) or (None if entry.role else by_value.get(key))
            for entry in self
        ]

    def named_after(self, given: "Classes") -> "Classes":
        """With the names and roles of the `counterparts`. Those that share one keep their names."""
        found = self.counterparts(given)
        return Classes(
            tuple(
                Class(new.name if found.count(new) == 1 else old.name, new.role or old.role)
                if new
                else old
                for old, new in zip(self, found, strict=True)
            )
        )

    @property
    def colours(self) -> list[Colour]:
        """A colour for each class: background black, leaf green, the first lesion red."""
        spare = iter(_LESION_COLOURS + [_spread_colour(i) for i in range(len(self))])
        fixed = dict.fromkeys(self.ids("background")[:1], (0, 0, 0))
        fixed |= dict.fromkeys(self.ids("leaf")[:1], (0, 176, 0))
        fixed |= {i: next(spare) for i in self.ids("lesion")}
        return [fixed.get(i) or next(spare) for i in range(len(self))]

    def to_yaml(self) -> str:
        """The text of a ``classes.yaml``. Roles that are not known are left as ``?``."""
        lines = []
        for entry in [*self, *([Class(IGNORE_NAME, None, self.ignored)] if self.ignored else [])]:
            values = [int(v) if re.fullmatch("[0-9]{1,9}", v) else v for v in entry.values]
            fields: dict[str, Any] = {}
            if values:
                fields["value"] = values[0] if len(values) == 1 else values
            if entry.name != IGNORE_NAME:
                fields["role"] = entry.role or "?"
            lines.append(
                yaml.safe_dump(
                    {entry.name: fields},
                    default_flow_style=None,
                    allow_unicode=True,
                    sort_keys=False,
                    width=1000,
                )
            )
        return "".join(lines)


def _spread_colour(i: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.07 + i * 0.618) % 1, 0.55, 1 - 0.2 * (i % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


def _from_items(items: Iterable[tuple[str, Any]]) -> Classes:
    entries: list[Class] = []
    ignored: tuple[str, ...] = ()
    for name, spec in items:
        fields = spec if isinstance(spec, Mapping) else {"role": spec}
        if not isinstance(name, str):
            raise DataError("Class names must be text.")
        fields = {str(key).lower(): value for key, value in fields.items()}
        if unknown := fields.keys() - {"value", "role"}:
            raise DataError(f"Class {name!r} has {min(unknown)!r}; only value and role are known.")
        values = fields.get("value", [])
        values = values if isinstance(values, (list, tuple)) else [values]
        role = fields.get("role") or ""
        if not isinstance(role, str) or not all(isinstance(v, (str, int)) for v in values):
            raise DataError(f"Write class {name!r} as {name}: {{value: 1, role: leaf}}.")
        if "" in values:
            raise DataError(f'Class {name!r} has no value. Colours need quotes: "#00b000".')
        if name == IGNORE_NAME:
            ignored = tuple(map(str, values))
            continue
        role = role.strip().lower()
        known = None if role == "?" else role or plain_role(name)
        entries.append(Class(name, known, tuple(map(str, values))))
    return Classes(tuple(entries), ignored)


def _read_yaml(path: Path) -> Classes:
    try:
        # BaseLoader keeps every scalar as text: a class may be called "no", "null" or "1".
        loader = yaml.BaseLoader(path.read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise DataError("It needs one line for each class: leaf: {value: 1, role: leaf}")
        return _from_items(loader.construct_pairs(root, deep=True))
    except (OSError, yaml.YAMLError, DataError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        hint = ' Colours need quotes: "#00b000".' if re.search(r"value: *#", reason) else ""
        raise DataError(f"Cannot use {path}: {reason}{hint}") from error
