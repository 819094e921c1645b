"""Work out which classes a set of mask pictures holds."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leafseg.classes import Class, Classes, Colour, name_key
from leafseg.data.formats.mask_file import (
    INDEX_LIMIT,
    colour_drift,
    format_value,
    parse_value,
    read_raster,
)
from leafseg.data.parallel import parallel_map
from leafseg.errors import DataError

_FEW = 12  # a mask with more values than this has blended edges


@dataclass(frozen=True)
class _Census:
    """The values of one mask that may be classes: index, colour, pixels and solid pixels."""

    values: list[tuple[int, Colour, int, int]]
    mode: str
    lossy: bool


def classes_for_masks(
    paths: Sequence[Path], stated: Classes | None, exported: Classes | None
) -> Classes:
    """Classes that all have mask values: from the user, else the export, else the masks."""
    if stated is None:
        return _ignoring_255(exported) if exported else _infer(paths)
    if exported:
        entries = [_with_exported_values(entry, exported) for entry in stated]
        stated = Classes(tuple(entries), stated.ignored or exported.ignored)
    elif not any(entry.values for entry in stated):
        stated = _in_order(stated, _infer(paths))
    owners: dict[object, str] = {}
    for entry in [*stated, Class("__ignore__", None, stated.ignored)]:
        for value in entry.values:
            if parse_value(value) is None:
                raise DataError(
                    f"Class {entry.name!r} has the value {value!r}. For masks it must be a "
                    'number up to 255 or a colour such as "#00b000".'
                )
            if owners.setdefault(parse_value(value), entry.name) != entry.name:
                first = owners[parse_value(value)]
                raise DataError(f"{first!r} and {entry.name!r} both have the value {value}.")
    if lacking := [entry.name for entry in stated if not entry.values]:
        raise DataError(f"Class {lacking[0]!r} needs a value: its index or colour in the masks.")
    return _ignoring_255(stated)


def _with_exported_values(entry: Class, exported: Classes) -> Class:
    """Where the user names a class of the export, take the values that the export gives it."""
    table = {name_key(other.name): other.values for other in exported}
    if not entry.values:
        return replace(entry, values=table.get(name_key(entry.name), ()))
    values = [v for label in entry.values for v in table.get(name_key(label), [label])]
    return replace(entry, values=tuple(values))


def _ignoring_255(classes: Classes) -> Classes:
    """Among small class numbers, 255 is the usual mark for pixels to ignore."""
    numbers = [v for c in classes for v in map(parse_value, c.values) if isinstance(v, int)]
    if numbers and max(numbers) < INDEX_LIMIT and "255" not in classes.ignored:
        return Classes(classes.entries, (*classes.ignored, "255"))
    return classes


def _in_order(stated: Classes, found: Classes) -> Classes:
    """Values for classes that the user listed without any: their ids, or grey levels in order."""
    values = [entry.values[0] for entry in found]
    if all(value.isdigit() and int(value) < len(stated) for value in values):
        values = [str(i) for i in range(len(stated))]
    elif len(values) != len(stated) or (len(values) > 2 and not "".join(values).isdigit()):
        raise DataError(f"The masks hold {', '.join(values)}. Give each class its value.")
    entries = (replace(entry, values=(v,)) for entry, v in zip(stated, values, strict=True))
    return Classes(tuple(entries), stated.ignored)


def _census(path: Path) -> _Census | None:
    with suppress(DataError):  # the survey names the files that cannot be read
        raster = read_raster(path)
        counts, solid = raster.counts, raster.solid
        clean = len(counts) <= _FEW and not raster.lossy
        keep = np.flatnonzero(clean | (solid > 0.02 * counts) | (raster.mode == "P"))
        values = [
            (int(raster.indices[i]), tuple(raster.colours[i].tolist()), counts[i], solid[i])
            for i in keep
        ]
        return _Census(values, raster.mode, raster.lossy)
    return None


def _infer(paths: Sequence[Path]) -> Classes:
    masks = [census for census in parallel_map(_census, paths, "Reading mask values") if census]
    if not masks:
        read_raster(paths[0])  # raises the reason
    by_colour = _colours_count(masks)
    pixels: Counter[Colour] = Counter()
    solid: Counter[Colour] = Counter()
    for index, colour, count, inner in (value for mask in masks for value in mask.values):
        key = colour if by_colour else (index, index, index)
        pixels[key] += count
        solid[key] += inner
    greys = all(len(set(key)) == 1 for key in pixels)
    lossy = any(mask.lossy for mask in masks)
    if greys and not lossy and all(key[0] < INDEX_LIMIT or key[0] == 255 for key in pixels):
        kept = list(pixels)
    else:
        kept, drift = [], colour_drift(lossy, greys)
        for key in sorted(pixels, key=lambda key: (-solid[key], -pixels[key])):
            real = solid[key] > 0.02 * pixels[key] or (len(pixels) <= _FEW and len(kept) < 2)
            if real and all(abs(np.subtract(key, other)).max() > drift for other in kept):
                kept.append(key)
    kept.sort()
    values = [format_value(key[0] if len(set(key)) == 1 else -1, np.array(key)) for key in kept]
    if values == ["0", "1", "255"] and not any(
        {1, 255} <= {index for index, *_ in mask.values} for mask in masks
    ):
        raise DataError(
            "Some masks hold 0 and 1, and others 0 and 255. Say in classes.yaml whether that is "
            "one class, as lesion: {value: [1, 255]}, or give the class only 1 to ignore 255."
        )
    if len(values) > 2 and values[-1] == "255" and greys and kept[-2][0] < INDEX_LIMIT:
        values.pop()  # but in a two-valued set, 255 is a class
    if len(values) == 1 and values != ["0"]:
        values.insert(0, "0")
    if len(values) < 2:
        reason = " JPEG cannot keep class numbers apart: save masks as PNG." if lossy else ""
        raise DataError(f"The masks hold only the value {', '.join(values)}.{reason}")
    entries = [
        Class("background", "background", (value,))
        if value == "0"
        else Class(f"class_{value.lstrip('#')}", None, (value,))
        for value in values
    ]
    return _ignoring_255(Classes(tuple(entries)))


def _colours_count(masks: Sequence[_Census]) -> bool:
    """Whether to tell classes apart by colour, and not by the number in the file."""
    shown = {(i, colour) for mask in masks if mask.mode == "P" for i, colour, _, _ in mask.values}
    plain = {i for mask in masks if mask.mode != "P" for i, _, _, _ in mask.values}
    renumbered = len({i for i, _ in shown}) < len(shown) and all(
        len({colour for _, colour, _, _ in mask.values}) == len(mask.values) for mask in masks
    )
    grey_levels = bool(shown) and all(len(set(colour)) == 1 for _, colour in shown)
    return -1 in plain or renumbered or (grey_levels and max(plain, default=0) >= INDEX_LIMIT)
