"""Share photos out among folds."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

SPLITS = ("train", "val", "test")


def make_folds(present: np.ndarray, groups: Sequence[int], folds: int, seed: int) -> np.ndarray:
    """A fold for each photo. Twins share one, and each class is spread over all of them.

    ``present`` says which classes each photo has, and ``groups`` which photos are twins. Fold 0
    is meant for validation: it gets a class that occurs twice, and never one that occurs once.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for photo, group in enumerate(groups):
        members[group].append(photo)
    photos = list(members.values())
    # One more column, which every group has, evens out the folds' sizes.
    has = np.array([np.append(present[own].any(0), True) for own in photos])
    totals = has.sum(0)
    rarity = np.where(has, totals, len(photos)).min(1)
    order = np.random.default_rng(seed).permutation(len(photos))
    counts = np.zeros((folds, has.shape[1]))
    result = np.zeros(len(groups), int)
    for group in order[np.argsort(rarity[order], kind="stable")]:
        own = has[group]
        crowding = (counts[:, own] / totals[own]).sum(1)
        if (counts[0, own] == totals[own] - 1).any():
            crowding[0] = np.inf  # it would take a class's last example away from training
        elif (counts[0, own] == 0).any():
            crowding[0] = -1
        fold = int(crowding.argmin())
        counts[fold, own] += 1
        result[photos[group]] = fold
    return result
