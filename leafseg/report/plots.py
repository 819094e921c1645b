"""Figures. They are drawn without pyplot, so they need no screen and change no global state."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from leafseg.classes import Classes
from leafseg.files import replacing
from leafseg.measure import Scores


def _plain(name: str) -> str:
    return name.replace("$", r"\$")  # between two of them, matplotlib reads a formula


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a class name in another script
        figure.savefig(temporary, dpi=130)


def plot_curves(log: Sequence[Mapping[str, Any]], classes: Classes, path: Path) -> None:
    names, colours = classes.names, np.array(classes.colours) / 255
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot([row["epoch"] for row in log], [row["loss"] for row in log], ".-")
    left.set(xlabel="Epoch", ylabel="Training loss", ylim=(0, None))
    scored = [row for row in log if "val_miou" in row]
    epochs = [row["epoch"] for row in scored]
    curves = [
        right.plot(epochs, 100 * np.array([row[key] for row in scored], float), ".-", c=colour)[0]
        for key, colour in zip((f"val_iou_{name}" for name in names), colours, strict=True)
    ]
    right.legend(curves[:20], [f" {_plain(name)}" for name in names[:20]], fontsize="small")
    right.set(xlabel="Epoch", ylabel="Validation IoU at input size (%)", ylim=(0, 101))
    _save(figure, path)


def plot_confusion(scores: Scores, path: Path) -> None:
    names, count = [_plain(name) for name in scores.classes.names], len(scores.classes)
    shares = 100 * scores.confusion / scores.confusion.sum(1, keepdims=True).clip(1)
    figure = Figure((min(3.5 + 0.5 * count, 20),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    axes.set_xticks(range(count), names, rotation=45, ha="right")
    axes.set_yticks(range(count), names)
    axes.set(xlabel="Predicted", ylabel="True", title="% of each true class's pixels")
    for (row, column), share in np.ndenumerate(shares if count <= 25 else np.empty((0, 0))):
        colour = "white" if share > 50 else "black"
        axes.text(column, row, f"{share:.1f}", ha="center", va="center", color=colour)
    _save(figure, path)


def plot_severity(scores: Scores, path: Path) -> None:
    """Predicted against true severity, with the 1:1 line."""
    fit, points = scores.severity, np.array(scores.severities)
    assert fit is not None
    limit = 1.08 * max(points.max(), 1)
    figure = Figure((5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot((0, limit), (0, limit), "--", color="grey", linewidth=1)
    axes.scatter(points[:, 0], points[:, 1], s=18, alpha=0.7, clip_on=False)
    axes.set(xlabel="Labelled severity (%)", ylabel="Predicted severity (%)", aspect="equal")
    axes.set(xlim=(0, limit), ylim=(0, limit))
    summary = f"CCC {fit.ccc:.3f}\nr {fit.pearson_r:.3f}\nBias factor {fit.bias_factor:.3f}"
    axes.text(0.04, 0.96, f"{summary}\nn = {fit.photos}", transform=axes.transAxes, va="top")
    _save(figure, path)
