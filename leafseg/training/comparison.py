"""`compare`: several models on one data set and one budget, in the papers' table."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from leafseg.classes import ClassesLike
from leafseg.data.dataset import LeafDataset, open_dataset
from leafseg.data.survey import Record, fold_records
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath, read_json, write_text
from leafseg.inference.hardware import Hardware
from leafseg.inference.loading import parse_arguments
from leafseg.models.card import markdown_table
from leafseg.models.summary import count_flops, count_parameters, latency_ms
from leafseg.progress import say
from leafseg.report.folders import claim_folder
from leafseg.report.survey import describe_problems
from leafseg.report.tables import write_csv
from leafseg.training.api import train
from leafseg.training.run import Run
from leafseg.training.start import starting_model

Row = dict[str, Any]
_VAL_FOLDS = 8


def compare(
    data: StrPath | LeafDataset | None,
    models: Sequence[str],
    *,
    out: StrPath,
    folds: int | None = None,
    start_from: str = "imagenet",
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    **options: Any,
) -> list[Row]:
    """Train each model, score it on photos that it never saw, and write ``comparison.csv``.

    Args:
        models: Names. Arguments may follow one, as in ``mixseg_t:lom=false``.
        folds: Cross-validate over the train and val photos. Without it the test split is
            scored, or else val. Checkpoints are always chosen on a part of the training photos.
        start_from: As for `train`. The default uses no leaf weights, which only some models have.
        **options: For `train`: ``epochs``, ``minutes``, ``recipe``, ``resume`` and so on.
    """
    if not models or len(set(models)) < len(models):
        raise UsageError("Name the models to compare, each once.")
    if folds is not None and folds < 2:
        raise UsageError("Cross-validation needs at least 2 folds.")
    hardware = Hardware(options.get("device"))
    folder = hardware.on_first(lambda: claim_folder(Path(out), "compare"))
    if not isinstance(data, LeafDataset):
        data = open_dataset(data, images=images, masks=masks, classes=classes, format=format)
    for line in describe_problems(list(data.problems)):
        say(line)
    rounds = _rounds(replace(data, problems=()), folds)
    specs = {spec: _parse(spec) for spec in models}
    for name, args in specs.values():  # a wrong name or a failed download shows now, not hours on
        with torch.random.fork_rng([]):
            starting_model(name, start_from, data.classes, data.pixels, args)

    rows, details = [], []
    for number, (spec, (name, args)) in enumerate(specs.items(), 1):
        runs = []
        for fold, split in enumerate(rounds, 1):
            say(f"\n{spec}" + (f", fold {fold} of {folds}" if folds else ""))
            place = folder / f"{number}_{re.sub(r'[^A-Za-z0-9_.=-]+', '_', spec)[-60:]}"
            place = place / f"fold{fold}" if folds else place
            runs.append(
                train(split, name, out=place, start_from=start_from, model_args=args, **options)
            )
        if hardware.rank == 0:
            scores = [_scores(run) for run in runs]
            details += [{"model": spec, "fold": i, **row} for i, row in enumerate(scores, 1)]
            row = {"model": spec, "start": runs[0].start, **_summarise(scores)}
            rows.append(row | _costs(runs[0], hardware.device))
            write_csv(folder / "comparison.csv", rows)
            write_text(folder / "comparison.md", markdown_table(*as_table(rows)) + "\n")
            if folds:
                write_csv(folder / "folds.csv", details)
    return hardware.on_first(lambda: rows)


def _parse(spec: str) -> tuple[str, dict[str, Any]]:
    name, *arguments = re.split(r":(?=\w+=)", spec)
    return name, parse_arguments(arguments)


def _rounds(data: LeafDataset, folds: int | None) -> list[LeafDataset]:
    """The data set once for each round, with the photos to score as its test split."""
    if folds is None and "test" in data.splits:
        return [data]
    pool = [record for record in data.records if record.split != "test"]
    numbers = fold_records(pool, folds, 0) if folds else [r.split != "val" for r in pool]
    rounds = []
    for fold in range(folds or 1):
        scored = [r for r, n in zip(pool, numbers, strict=True) if n == fold]
        rest = [r for r, n in zip(pool, numbers, strict=True) if n != fold]
        if not scored or len({record.group for record in rest}) < 2:
            raise DataError(f"{len(pool)} photos are too few for this comparison.")
        inner = fold_records(rest, _VAL_FOLDS, 0)
        records: list[Record] = [replace(record, split="test") for record in scored]
        records += [
            replace(r, split="train" if n else "val") for r, n in zip(rest, inner, strict=True)
        ]
        rounds.append(data.subset(records))
    return rounds


def _scores(run: Run) -> Row:
    scores = read_json(run.folder / "test" / "scores.json")
    figures = {f"iou_{name}": iou for name, iou in scores["iou"].items()}
    figures |= {key: scores[key] for key in ("miou", "mpa", "pa")}
    return figures | {"severity_ccc": scores["severity"] and scores["severity"]["ccc"]}


def _summarise(scores: list[Row]) -> Row:
    """Each figure's mean over the folds that have it and, with several, its standard deviation."""
    row: Row = {}
    for key in scores[0]:
        values = [fold[key] for fold in scores if fold[key] is not None]
        row[key] = statistics.mean(values) if values else None
        if len(scores) > 1:
            row[f"sd_{key}"] = statistics.stdev(values) if len(values) > 1 else None
    return row


def _costs(run: Run, device: torch.device) -> Row:
    """For one square photo at the input size, in eager fp32."""
    model = run.model
    x = torch.zeros(1, *model.pretrained_cfg["input_size"])
    flops = count_flops(model, x)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return {
        "parameters": count_parameters(model),
        "gflops": flops / 1e9,
        "latency_ms": latency_ms(model, x.to(device, memory_format=torch.channels_last)),
        "size": x.shape[-1],
        "device": device.type,
    }


def as_table(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    """A header and cells, with scores in percent."""
    titles = {key: f"IoU {key[4:]}" for key in rows[0] if key.startswith("iou_")}
    titles |= {"miou": "mIoU", "mpa": "mPA", "pa": "PA"}

    def score(row: Row, key: str) -> str:
        spread = f" ± {100 * row[f'sd_{key}']:.1f}" if row.get(f"sd_{key}") is not None else ""
        return "n/a" if row[key] is None else f"{100 * row[key]:.1f}{spread}"

    header = ["Model", *titles.values(), "Parameters (M)", "GFLOPs", "Latency (ms)", "Started from"]
    return header, [
        [
            row["model"],
            *(score(row, key) for key in titles),
            *(f"{row['parameters'] / 1e6:.2f}", f"{row['gflops']:.2f}", f"{row['latency_ms']:.1f}"),
            row["start"],
        ]
        for row in rows
    ]
