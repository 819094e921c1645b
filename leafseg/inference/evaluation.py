"""Score a model on labelled photos, at their own resolution."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from leafseg.classes import ClassesLike
from leafseg.data.dataset import LeafDataset, open_dataset
from leafseg.data.formats.base import unchecked_note
from leafseg.data.parallel import prefetch
from leafseg.data.record import mark_seen, training_thumbnails
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath, replacing
from leafseg.inference.loading import ModelLike
from leafseg.inference.predictor import Predictor, as_predictor
from leafseg.measure import Scores, Tally, why_no_severity
from leafseg.measure.matching import Matching, match_classes
from leafseg.measure.scores import not_learnt
from leafseg.progress import progress_bar
from leafseg.report.folders import claim_folder
from leafseg.report.overlay import contact_sheet, overlay, thumbnail
from leafseg.report.scores import write_scores
from leafseg.report.tables import percent


def evaluate(
    model: ModelLike | Predictor,
    data: StrPath | LeafDataset | None = None,
    split: str | None = None,
    *,
    out: StrPath | None = None,
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    size: int | None = None,
    tile: int | None = None,
    flips: bool = False,
    device: str | None = None,
) -> Scores:
    """Per-class and overall scores, and the agreement of severities.

    Args:
        model: Anything that `Predictor` takes, or a `Predictor`.
        data: An export's folder, or what `open_dataset` returned.
        split: ``train``, ``val``, ``test`` or ``all``. By default the export's own val split,
            else its test split, else every photo that the model's run did not train on.
        out: A folder for the scores, their plots and a sheet of the worst photos.
        images, masks, classes, format: As for `open_dataset`.
        size, tile, flips, device: As for `Predictor`.
    """
    predictor = as_predictor(model, {"size": size, "tile": tile, "flips": flips, "device": device})
    folder = None if out is None else claim_folder(Path(out), "eval")
    if not isinstance(data, LeafDataset):
        data = open_dataset(data, images=images, masks=masks, classes=classes, format=format)
    matching = _match(predictor, data)
    chosen, split, notes = _choose(mark_seen(data, training_thumbnails(predictor.model)), split)
    scores = tally(predictor, chosen, range(len(chosen))).scores()
    scores.split, scores.notes = split, matching.notes + notes + score_notes(scores, chosen)
    if folder:
        write_scores(scores, folder)
        names = [photo.name for photo in scores.worst()]
        write_examples(predictor, chosen, scores, names, folder / "worst.jpg")
    return scores


def _match(predictor: Predictor, data: LeafDataset) -> Matching:
    if predictor.classes is None:
        raise UsageError(
            "The model's outputs have no names, and are never matched to the data's classes by "
            "position. Name them: Predictor(model, classes=...) or save_model(..., classes=...)."
        )
    return match_classes(predictor.classes, data.classes)


def _choose(data: LeafDataset, split: str | None) -> tuple[LeafDataset, str, list[str]]:
    given = {record.sample.split for record in data.records}
    split = split or next((name for name in ("val", "test") if name in given), None)
    if split is None or (len(given) == 1 and split in given):
        unseen = [r for r in data.records if split or not r.seen]
        if not unseen:
            raise DataError("The model was trained on all of these photos. Give --split all.")
        chosen = data.subset(unseen)
        split = split or ("all" if len(unseen) == len(data) else "not trained on")
    else:
        chosen = data.split(split)
    notes = []
    if split in ("val", "test") and not any(record.seen for record in chosen.records):
        train = {record.group for record in data.records if record.sample.split == "train"}
        if leaks := sum(record.group in train for record in chosen.records):
            notes.append(f"{leaks} of these photos are copies of photos in train.")
    return chosen, split, notes


def score_notes(scores: Scores, data: LeafDataset) -> list[str]:
    """What a reader must know of the scores on some photos."""
    notes = unchecked_note([record.sample for record in data.records])
    if seen := sum(record.seen for record in data.records):
        notes.append(f"The model was trained on {seen} of these photos, or on copies of them.")
    notes += filter(None, [not_learnt(scores.iou, scores.classes), why_no_severity(scores.classes)])
    if missed := sum(
        p.true_severity is not None and p.predicted_severity is None for p in scores.photos
    ):
        notes.append(f"No leaf was found in {missed} photo(s), which the severity figures omit.")
    return notes


def tally(predictor: Predictor, data: LeafDataset, indices: Iterable[int]) -> Tally:
    """Predict some photos of a data set, and count against their labels."""
    matching, indices = _match(predictor, data), list(indices)
    counts = Tally(matching.classes)

    def load(index: int) -> tuple[Any, ...]:
        photo = predictor.read(data.records[index].sample.photo)
        return index, photo, matching.from_data[data.mask(index)]

    with progress_bar() as bar:
        loaded = bar.track(prefetch(load, indices), len(indices), description="Scoring")
        for index, photo, truth in loaded:
            predicted = matching.from_model[predictor.segment(photo).mask]
            counts.add(data.records[index].name, truth, predicted)
    return counts


def write_examples(
    predictor: Predictor, data: LeafDataset, scores: Scores, names: list[str], path: Path
) -> None:
    """A sheet with a row for each named photo: as it is, as labelled, and as predicted."""
    matching = _match(predictor, data)
    indices = {record.name: i for i, record in enumerate(data.records)}
    mious = {photo.name: photo.miou for photo in scores.photos}
    cells = []
    for name in names:
        decoded = predictor.read(data.records[indices[name]].sample.photo)
        photo, predicted = decoded.picture, predictor.segment(decoded).mask
        masks = {
            "labelled": matching.from_data[data.mask(indices[name])],
            f"predicted, mIoU {percent(mious[name])}": matching.from_model[predicted],
        }
        cells.append((name, thumbnail(photo)))
        cells += [
            (k, thumbnail(overlay(photo, mask, matching.classes, 640))) for k, mask in masks.items()
        ]
    if cells:
        with replacing(path) as temporary:
            contact_sheet(cells, matching.classes, columns=3).save(temporary, quality=90)
