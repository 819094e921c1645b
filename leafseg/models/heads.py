"""Carry a trained classifier over to other classes."""

import math
from collections.abc import Sequence

import torch

from leafseg.classes import Classes
from leafseg.models.base import SegmentationModel


@torch.no_grad()
def fit_head(model: SegmentationModel, classes: Classes, pixels: Sequence[int] = ()) -> None:
    """Give each class the row of its namesake, or else of the old classes of its role.

    ``pixels`` counts each class in the data. Among classes with no role, it tells the leaf.
    """
    old, head = model.classes, model.head
    if head.out_channels != len(classes) or not keeps_rows(old, classes, pixels):
        model.reset_classifier(len(classes))
        if old is not None and len(old) == head.out_channels:
            sources = _source_rows(old, classes, pixels)
            for i, rows in ((i, rows) for i, rows in enumerate(sources) if rows):
                model.head.weight[i] = head.weight[rows].mean(0)
                if head.bias is not None and model.head.bias is not None:
                    # Classes that start from one row share its probability.
                    model.head.bias[i] = head.bias[rows].mean() - math.log(sources.count(rows))
    model.classes = classes


def keeps_rows(old: Classes | None, new: Classes, pixels: Sequence[int] = ()) -> bool:
    """Whether the new classes only name the rows, and contradict nothing that is known of them."""
    if old is None:
        return True
    return len(old) == len(new) and (
        all(
            found == entry or (found is None and was.role is None)
            for was, found, entry in zip(old, old.counterparts(new), new, strict=True)
        )
        or _source_rows(old, new, pixels) == [[i] for i in range(len(old))]
    )


def _source_rows(old: Classes, new: Classes, pixels: Sequence[int]) -> list[list[int]]:
    # A class with no role needs a starting row too. This guess goes no further than that.
    unknown = sorted(new.ids(None), key=lambda i: -pixels[i]) if pixels else []
    leaf_like = unknown[:1] if len(unknown) > 1 and not new.ids("leaf") else []
    leaf_like = [i for i in leaf_like if pixels[i] > sum(pixels[j] for j in unknown[1:])]
    counterparts = old.counterparts(new)
    unclaimed = [j for j, other in enumerate(counterparts) if other is None]
    unmatched = [entry for entry in new if entry not in counterparts]
    sources = []
    for i, entry in enumerate(new):
        role = entry.role or ("leaf" if i in leaf_like else "lesion")
        rows = old.ids(role) or old.ids("background") * (role == "other")
        same = [j for j, other in enumerate(counterparts) if other == entry]
        if unmatched == [entry] and len(unclaimed) == 1:  # it may have been renamed
            same = [j for j in unclaimed if j in rows or old[j].role is None]
        # A namesake with another role is the better start only where no row has this one.
        if same and (not rows or entry.role is None or old[same[0]].role in (None, entry.role)):
            rows = same
        if role == "background" and not new.ids("leaf") and not leaf_like:
            # With only lesions labelled, the leaf is background.
            rows = rows + [j for j in old.ids("leaf") if j in unclaimed]
        sources.append(rows)
    return sources
