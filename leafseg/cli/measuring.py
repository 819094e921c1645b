"""Commands that measure photos."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from leafseg.cli import options as o
from leafseg.errors import UsageError

if TYPE_CHECKING:
    from leafseg.inference.job import Summary

_LISTED = 20
_MM_PER_INCH = 25.4

Out = Annotated[Path, Option(help="The folder for the tables, masks, overlays and report.html.")]
Scale = Annotated[float | None, Option(help="The photos' scale. Adds columns in millimetres.")]
Dpi = Annotated[float | None, Option(help="The scale, as the resolution set on a scanner.")]
OverlaySize = Annotated[int, Option(help="The overlays' longer side. 0 keeps the photo's size.")]


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def _in_pixels(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options as its function's arguments, which have one scale and no size 0."""
    arguments = options | {"overlay_size": options["overlay_size"] or None}
    if (dpi := arguments.pop("dpi")) is not None:
        if arguments["pixels_per_mm"] is not None:
            raise UsageError("Give --pixels-per-mm or --dpi, not both.")
        arguments["pixels_per_mm"] = dpi / _MM_PER_INCH
    return arguments


def demo(out: Annotated[Path, Option(help="Where to write.")] = Path("leafseg-demo")) -> None:
    """Measure rendered leaves with the packaged weights, offline."""
    from leafseg.inference.demo import run_demo
    from leafseg.report.tables import text_table

    rows = [(name, *map(_number, pair)) for name, pair in run_demo(out).items()]
    print(text_table(("Rendered photo", "Severity (%)", "True (%)"), rows))
    print(f"\nOpen {out / 'report.html'}. The tables, masks and overlays are beside it.")
    print("For your own photos: leafseg predict FOLDER --out results")


def predict(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    out: Out,
    model: o.Model = "mixseg_t",
    pixels_per_mm: Scale = None,
    dpi: Dpi = None,
    labelme: Annotated[bool, Option("--labelme", help="Write Labelme files to correct.")] = False,
    tile: o.Tile = None,
    flips: o.Flips = False,
    keep_specks: Annotated[
        bool, Option("--keep-specks", help="Count tiny pieces of tissue as leaves.")
    ] = False,
    overlay_size: OverlaySize = 1024,
    classes: o.ClassesFile = None,
    size: o.Size = None,
    device: o.Device = None,
    runtime: o.Runtime = None,
    precision: o.Precision = "fp32",
    overwrite: o.Overwrite = False,
) -> None:
    """Measure photos: tables, masks, overlays and a report. Run it again to continue."""
    arguments = _in_pixels(locals())
    from leafseg.inference import folder

    _conclude(folder.predict(**arguments))


def measure(
    out: Out,
    data: o.Data = None,
    pixels_per_mm: Scale = None,
    dpi: Dpi = None,
    overlay_size: OverlaySize = 1024,
    images: o.Images = None,
    masks: o.Masks = None,
    classes: o.ClassesFile = None,
    format: o.Format = None,
    overwrite: o.Overwrite = False,
) -> None:
    """The same tables and report as predict, from your own labels."""
    arguments = _in_pixels(locals())
    from leafseg.inference.folder import measure_labels

    _conclude(measure_labels(**arguments))


def _conclude(summary: "Summary") -> None:
    from leafseg.measure import why_no_severity
    from leafseg.progress import is_first_process
    from leafseg.report.tables import text_table

    if not is_first_process():
        return
    measured, errors = summary.severities, list(summary.errors.values())
    if reason := why_no_severity(summary.classes):
        print(reason, file=sys.stderr)
    elif 0 < len(measured) <= _LISTED:
        print(text_table(("Photo", "Severity (%)"), [(k, _number(v)) for k, v in measured.items()]))
    earlier = f", {summary.reused} of them in an earlier run" if summary.reused else ""
    print(f"Measured {len(measured)} of {len(measured) + len(errors)} photos{earlier}.")
    if summary.flags:
        print("Flagged:", ", ".join(f"{count} {flag}" for flag, count in summary.flags.items()))
    if noted := [note for name, note in summary.notes.items() if measured[name] is not None]:
        print(f"{len(noted)} photo(s) have a note, such as: {noted[0]}")
    print(f"Open {summary.folder / 'report.html'}. The table is results.csv, beside it.")
    for error in errors[:_LISTED]:
        print(f"Error: {error}", file=sys.stderr)
    if len(errors) > _LISTED:
        print(f"results.csv has {len(errors) - _LISTED} more errors.", file=sys.stderr)
    raise Exit(int(bool(errors)))


def explain(
    photo: Annotated[Path, Argument(help="A photo.")],
    model: o.Model = "mixseg_t",
    target: Annotated[
        str | None, Option("--class", help="A class's name or id. By default the lesion.")
    ] = None,
    layer: Annotated[
        str | None, Option(help="Such as encoder. By default the map before the classifier.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A picture, or a folder. By default leafseg-explain.")
    ] = None,
    device: o.Device = None,
) -> None:
    """Draw Grad-CAM: where the model finds its evidence for a class."""
    from leafseg.inference import explaining

    found = explaining.explain(photo, model, target, layer=layer, device=device)
    if not found.present:
        print(f"The model finds no {found.name} here. The map shows what comes nearest.")
    print(f"Wrote {explaining.save_explanation(found, photo, out)}.")
