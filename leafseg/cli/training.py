"""Commands that take labelled photos."""

import json
import re
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from leafseg.cli import options as o


def check(
    data: o.Data = None,
    images: o.Images = None,
    masks: o.Masks = None,
    classes: o.ClassesFile = None,
    format: o.Format = None,
    out: Annotated[
        Path | None, Option(help="For the overlays and the draft. By default leafseg-check.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Report what a data set holds and what is wrong with it. It is not changed."""
    from leafseg.data.survey import survey
    from leafseg.report.folders import claim_folder
    from leafseg.report.survey import describe_survey, survey_to_dict, write_survey

    found = survey(data, images=images, masks=masks, classes=classes, format=format)
    print(json.dumps(survey_to_dict(found), indent=2) if as_json else describe_survey(found))
    if out is None and not as_json:
        inside = Path.cwd().is_relative_to(found.root.resolve())
        out = Path(tempfile.mkdtemp(prefix="leafseg-check-") if inside else "leafseg-check")
    if out is not None:
        written = write_survey(found, claim_folder(out, "check"))
        if not as_json:
            print(f"Look at {' and '.join(map(str, written))}.")
    raise Exit(int(any(problem.fatal for problem in found.problems)))


def train(
    out: Annotated[Path, Option(help="The run's folder. Afterwards it is a model.")],
    data: o.Data = None,
    model: Annotated[
        str | None, Option(help="A name or a checkpoint to start from. By default mixseg_t.")
    ] = None,
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    recipe: o.RecipeName = None,
    start_from: o.StartFrom = "auto",
    images: o.Images = None,
    masks: o.Masks = None,
    classes: o.ClassesFile = None,
    format: o.Format = None,
    size: o.Size = None,
    batch_size: o.BatchSize = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    loss: Annotated[str | None, Option(help="ce, dice, focal, tversky, or a sum: ce+dice.")] = None,
    freeze_encoder: Annotated[
        bool, Option("--freeze-encoder", help="Train only the decoder and the head.")
    ] = False,
    arg: Annotated[
        list[str] | None,
        Option(help="An argument of the model, such as drop_path_rate=0.1. May repeat."),
    ] = None,
    seed: o.Seed = None,
    device: o.Device = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to TensorBoard too.")] = False,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Fine-tune a model on your own labelled photos."""
    arguments = dict(locals())  # the options have the names of the function's arguments
    from leafseg.inference.loading import parse_arguments
    from leafseg.progress import say
    from leafseg.training import api

    run = api.train(model_args=parse_arguments(arguments.pop("arg") or []), **arguments)
    folder = f'"{run.folder}"' if re.search(r"[\s&();']", str(run.folder)) else run.folder
    say(f"Done. Use it with: leafseg predict PHOTOS --model {folder} --out results")


def evaluate(
    data: o.Data = None,
    model: o.Model = "mixseg_t",
    split: Annotated[
        str | None, Option(help="train, val, test or all. By default photos not trained on.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="For plots and the worst photos. By default leafseg-eval.")
    ] = None,
    images: o.Images = None,
    masks: o.Masks = None,
    classes: o.ClassesFile = None,
    format: o.Format = None,
    size: o.Size = None,
    tile: o.Tile = None,
    flips: o.Flips = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Score a model against labels, at the photos' own resolution."""
    arguments = dict(locals())
    from leafseg.inference import evaluation
    from leafseg.report.scores import describe_scores

    if not arguments.pop("as_json"):
        arguments["out"] = out or Path("leafseg-eval")
    scores = evaluation.evaluate(**arguments)
    if as_json:
        print(json.dumps(scores.to_dict(), indent=2))
    else:
        print(describe_scores(scores))
        print(f"Plots, each photo's scores and the worst photos are in {arguments['out']}.")


def compare(
    models: Annotated[str, Option(help="Names with commas between: mixseg_t,unet.")],
    data: o.Data = None,
    out: Annotated[Path, Option(help="For the runs and the table.")] = Path("leafseg-compare"),
    folds: Annotated[int | None, Option(help="Cross-validate with this many folds.")] = None,
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    recipe: o.RecipeName = None,
    start_from: o.StartFrom = "imagenet",
    images: o.Images = None,
    masks: o.Masks = None,
    classes: o.ClassesFile = None,
    format: o.Format = None,
    size: o.Size = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    device: o.Device = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train several models on the same photos and budget, and tabulate scores and costs."""
    arguments = dict(locals())
    from leafseg.report.tables import text_table
    from leafseg.training import comparison

    arguments["models"] = [
        name.strip() for name in re.split(r",(?![^[]*])", models) if name.strip()
    ]
    print(text_table(*comparison.as_table(comparison.compare(**arguments))))
    print(f"The table is in {out / 'comparison.csv'} and comparison.md.")
