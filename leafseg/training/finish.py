"""The end of a run: score the best checkpoint at full resolution, and draw the pictures."""

import time
from typing import Any

from leafseg.data.dataset import LeafDataset
from leafseg.inference.evaluation import score_notes, tally, write_examples
from leafseg.inference.predictor import Predictor
from leafseg.measure import Scores
from leafseg.models import create_model, save_model
from leafseg.progress import say
from leafseg.report.scores import describe_scores, write_scores
from leafseg.training.loop import Trainer

_SAMPLES = 6
_PLOT_SECONDS = 4
_MAX_SCORING_SHARE = 0.15


def _held_out(data: LeafDataset) -> list[str]:
    return [name for name in ("val", "test") if name in data.splits]


def plan_scoring(trainer: Trainer) -> tuple[int, float]:
    """How many photos of each split to score at the end, and the seconds that this will take."""
    data, hardware = trainer.data, trainer.hardware
    counts = [data.splits[name] for name in _held_out(data)]
    if not trainer.settings.minutes:
        return max(counts), 0.0
    predictor = Predictor(trainer.trained)
    tally(predictor, trainer.val.data, [0])  # the first call is slower than the rest
    tick = time.monotonic()
    tally(predictor, trainer.val.data, [0])
    each = hardware.gather(time.monotonic() - tick)[0]
    affordable = _MAX_SCORING_SHARE * 60 * trainer.settings.minutes / each * hardware.processes
    photos = max(int(affordable / len(counts)), 24)
    # The last check during training, the scores, and the sheet of samples.
    work = len(trainer.val.data) / 2 + sum(min(count, photos) for count in counts)
    return photos, each * (work / hardware.processes + _SAMPLES) + _PLOT_SECONDS * len(counts)


def finish(trainer: Trainer, photos: int) -> None:
    hardware, folder = trainer.hardware, trainer.folder
    # Other hosts need not see the folder, so the weights travel from the first process.
    source = f"local-dir:{folder.path}"
    trainer.trained.load_state_dict(hardware.on_first(lambda: create_model(source).state_dict()))
    predictor = Predictor(trainer.trained)
    results = {}
    for name in _held_out(trainer.data):
        data = trainer.data.split(name).spread(photos)
        first, *others = hardware.gather(tally(predictor, data, hardware.share(len(data))))
        scores = results[name] = first.scores(*others)
        scores.split, scores.notes = name, score_notes(scores, data)
        if len(data) < trainer.data.splits[name]:
            scores.notes.append(
                f"The time allowed scoring {len(data)} of {trainer.data.splits[name]} photos; "
                "`leafseg eval` scores them all."
            )
        if name == "val":
            scores.notes.append("These photos also chose the checkpoint. Publish scores on others.")
        say(describe_scores(scores))
    hardware.on_first(lambda: _write(trainer, predictor, results))


def _write(trainer: Trainer, predictor: Predictor, results: dict[str, Scores]) -> None:
    from leafseg.report.plots import plot_curves  # matplotlib takes half a second to load

    path, data = trainer.folder.path, trainer.data
    metrics: dict[str, Any] = {name: scores.headline() for name, scores in results.items()}
    training = (
        f"Trained with leafseg on {data.splits['train']} photos for {trainer.position.step} steps. "
        "The val photos also chose the checkpoint. Scores are at the photos' own resolution."
    )
    save_model(trainer.trained, path, metrics=metrics, notes={"Training": training})
    for name, scores in results.items():
        write_scores(scores, path / name)
    plot_curves(trainer.position.log, data.classes, path / "curves.png")
    ranked = [photo.name for photo in results["val"].worst(len(data))]  # from worst to best
    shown = ranked[:: max(1, len(ranked) // _SAMPLES)][:_SAMPLES]
    write_examples(predictor, data, results["val"], shown, path / "samples.jpg")
    trainer.folder.finish()
