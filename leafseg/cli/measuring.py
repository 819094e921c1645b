"""Commands that measure photos."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from leafseg.cli.options import ClassesFile, Device, Model, Overwrite, Precision, Runtime, Size

_LISTED = 20


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def demo(out: Annotated[Path, Option(help="Where to write.")] = Path("leafseg-demo")) -> None:
    """Measure rendered leaves with the packaged weights, offline."""
    from leafseg.inference.demo import run_demo
    from leafseg.report.tables import text_table

    rows = [
        (row["image"], _number(row["severity_percent"]), _number(row["true_severity_percent"]))
        for row in run_demo(out)
    ]
    print(text_table(("Rendered photo", "Severity (%)", "True (%)"), rows))
    print(f"\nThe photos, masks, overlays and results.csv are in {out}.")
    print("For your own photos: leafseg predict FOLDER --out results")


def predict(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for results.csv, masks/ and overlays/.")],
    model: Model = "mixseg_t",
    classes: ClassesFile = None,
    size: Size = None,
    device: Device = None,
    runtime: Runtime = None,
    precision: Precision = "fp32",
    overwrite: Overwrite = False,
) -> None:
    """Write a mask, an overlay and a severity for each photo."""
    from leafseg.inference.folder import TABLE, find_photos, predict_photos
    from leafseg.inference.predictor import Predictor
    from leafseg.measure import why_no_severity
    from leafseg.report.tables import text_table

    found = find_photos(photos)
    predictor = Predictor(
        model, classes=classes, size=size, device=device, runtime=runtime, precision=precision
    )
    rows = predict_photos(predictor, found, out.expanduser(), overwrite=overwrite)
    measured = [row for row in rows if not row["error"]]
    if reason := why_no_severity(predictor.classes):
        print(reason, file=sys.stderr)
    elif 0 < len(measured) <= _LISTED:
        cells = [(r["image"], _number(r["severity_percent"]) or r["note"]) for r in measured]
        print(text_table(("Photo", "Severity (%)"), cells))
    print(f"Measured {len(measured)} of {len(rows)} photos: {out / TABLE}")
    for row in rows:
        if row["error"]:
            print(f"Error: {row['error']}", file=sys.stderr)
    raise Exit(int(len(measured) < len(rows)))
