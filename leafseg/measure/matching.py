"""Line up a model's classes with a data set's, by name or role and never by position."""

from dataclasses import dataclass

import numpy as np

from leafseg.classes import IGNORE, Class, Classes, name_key
from leafseg.errors import DataError


@dataclass(frozen=True)
class Matching:
    #: The classes in which the two are compared.
    classes: Classes
    #: Tables from the model's ids and from the data's to those.
    from_model: np.ndarray
    from_data: np.ndarray
    notes: list[str]


def match_classes(model: Classes, data: Classes) -> Matching:
    if None in model.roles:  # the user may have named the classes since the model was trained
        model = model.named_after(data)
    ours, theirs = _with_roles_of(model, data), _with_roles_of(data, model)
    shared = {name_key(c.name) for c in ours} & {name_key(c.name) for c in theirs}
    problem = (
        f"The model's classes ({', '.join(model.names)}) do not fit the data's "
        f"({', '.join(data.names)}): "
    )
    for entry in ours + theirs:
        if entry.role is None and name_key(entry.name) not in shared:
            raise DataError(
                f"{problem}{entry.name!r} has neither a namesake nor a role. Give names or roles "
                "in a classes.yaml, which `leafseg check` drafts."
            )

    notes: list[str] = []
    # Each class's name on either side, to the class that it is scored as.
    targets = {name_key(entry.name): entry for entry in ours + theirs}
    for role in ("background", "leaf", "lesion"):
        mine, other = ([c for c in side if c.role == role] for side in (ours, theirs))
        if mine and other and not {name_key(c.name) for c in other} <= shared:
            merged = other[0] if len(other) == 1 else Class(role, role)
            targets |= {name_key(entry.name): merged for entry in mine + other}
            if len(mine) + len(other) > 2:
                names = ", ".join(dict.fromkeys(entry.name for entry in other + mine))
                notes.append(f"{names} are scored as one class, {merged.name}, by their role.")
    # Where one side never marks leaves or other things, it counts them as background.
    for side, opposite in ((ours, theirs), (theirs, ours)):
        ground = [targets[name_key(c.name)] for c in opposite if c.role == "background"]
        has_leaf = any(entry.role == "leaf" for entry in opposite)
        for entry in side:
            unmarked = entry.role == "other" or (entry.role == "leaf" and not has_leaf)
            if ground and unmarked and name_key(entry.name) not in shared:
                targets[name_key(entry.name)] = ground[0]
                notes.append(f"{entry.name} is scored as background, as only one side has it.")

    mine, other = ([targets[name_key(c.name)] for c in side] for side in (ours, theirs))
    if all(entry.role == "background" for entry in set(mine) & set(other)):
        raise DataError(f"{problem}they share no class but the background.")
    common = list(dict.fromkeys(other + mine))
    return Matching(Classes(tuple(common)), _table(mine, common), _table(other, common), notes)


def _with_roles_of(classes: Classes, other: Classes) -> list[Class]:
    """A class with no role takes its namesake's. Namesakes must not disagree."""
    roles = {name_key(entry.name): entry.role for entry in other}
    for entry in classes:
        if entry.role and roles.get(name_key(entry.name)) not in (None, entry.role):
            raise DataError(
                f"The model and the data give {entry.name!r} different roles. Rename the class in "
                "classes.yaml, and it will match by its role."
            )
    return [Class(entry.name, entry.role or roles.get(name_key(entry.name))) for entry in classes]


def _table(targets: list[Class], common: list[Class]) -> np.ndarray:
    table = np.full(256, IGNORE, np.uint8)
    table[: len(targets)] = [common.index(target) for target in targets]
    return table
