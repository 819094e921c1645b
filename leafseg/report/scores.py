"""Scores as text and as files."""

import json
from pathlib import Path

from leafseg.files import write_text
from leafseg.measure import Scores
from leafseg.report.tables import percent, text_table, write_csv


def describe_scores(scores: Scores) -> str:
    columns = scores.iou, scores.dice, scores.precision, scores.recall
    rows = [[name, *(percent(column[name]) for column in columns)] for name in scores.classes.names]
    lines = [
        f"{len(scores.photos)} photos ({scores.split}), at their own resolution, in percent:",
        text_table(("Class", "IoU", "Dice (F1)", "Precision", "Recall"), rows),
        f"mIoU {percent(scores.miou)}, mPA {percent(scores.mpa)}, PA {percent(scores.pa)}; "
        f"micro IoU {percent(scores.micro_iou)}, per-image mIoU {percent(scores.per_image_miou)}",
    ]
    if (fit := scores.severity) and fit.photos:
        lines.append(
            f"Severity: mean absolute error {fit.mean_absolute_error:.2f} points, bias "
            f"{fit.mean_error:+.2f}, CCC {fit.ccc:.3f} (r {fit.pearson_r:.3f}, bias factor "
            f"{fit.bias_factor:.3f})"
        )
    return "\n".join(lines + scores.notes)


def write_scores(scores: Scores, folder: Path) -> None:
    """``scores.json``, ``photos.csv``, ``confusion.png`` and, with severities, ``severity.png``."""
    from leafseg.report import plots  # matplotlib takes half a second to load

    write_text(folder / "scores.json", json.dumps(scores.to_dict(), indent=2))
    rows = [
        {
            "image": photo.name,
            "miou": photo.miou,
            **{f"iou_{n}": iou for n, iou in zip(scores.classes.names, photo.iou, strict=True)},
            "labelled_severity_percent": photo.true_severity,
            "predicted_severity_percent": photo.predicted_severity,
        }
        for photo in scores.photos
    ]
    write_csv(folder / "photos.csv", rows)
    plots.plot_confusion(scores, folder / "confusion.png")
    if scores.severities:
        plots.plot_severity(scores, folder / "severity.png")
    else:
        (folder / "severity.png").unlink(missing_ok=True)
