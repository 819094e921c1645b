"""From folders of photos to a folder of results: `predict`, and `measure_labels` for labels."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from leafseg.classes import IGNORE, ClassesLike
from leafseg.data.inputs import Photos, find_photos
from leafseg.data.photos import read_photo
from leafseg.data.survey import find_labels, locate
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath
from leafseg.inference.job import Job, Measured, Source, Summary
from leafseg.inference.loading import ModelLike
from leafseg.inference.predictor import Predictor, PredictorOptions, as_predictor
from leafseg.measure import measure_mask
from leafseg.progress import say
from leafseg.report.overlay import VIEWING_SIZE
from leafseg.report.survey import describe_problems

if TYPE_CHECKING:
    from typing_extensions import Unpack

#: A picture that is this share of the overlay's size is not decoded again.
_NEARLY = 0.75


def predict(
    photos: StrPath | Sequence[StrPath],
    out: StrPath,
    model: ModelLike | Predictor = "mixseg_t",
    *,
    pixels_per_mm: float | None = None,
    overlay_size: int | None = VIEWING_SIZE,
    labelme: bool = False,
    overwrite: bool = False,
    **options: "Unpack[PredictorOptions]",
) -> Summary:
    """Measure photos, and write tables, masks, overlays and ``report.html``.

    A photo that cannot be read gets a row with the reason. Run again, it does only the photos that
    are new, changed or failed. Under torchrun the processes share the photos.

    Args:
        photos: Photos, or folders of them.
        model: A `Predictor`, or what one takes.
        pixels_per_mm: The scale of every photo. It adds columns in millimetres.
        overlay_size: The overlays' longer side at most. None keeps each photo's size.
        labelme: Write Labelme files to correct, too. Corrected ones are never replaced.
        overwrite: Replace the results of other photos, models or settings.
        **options: For `Predictor`: ``tile``, ``flips``, ``size``, ``device`` and so on.
    """
    found = find_photos(photos)
    predictor = as_predictor(model, options)
    if len(predictor.preprocessing.mean) not in (1, 3):
        raise UsageError("This model takes other channels than photos have. Give Predictor arrays.")
    if predictor.caution:
        say(f"Warning: {predictor.caution}")
    if found.masks:
        say(f"{len(found.masks)} masks, such as {found.masks[0]}, are not measured as photos.")

    def measure(name: str) -> Measured:
        path = found.base / name
        decoded = predictor.read(path)
        result = predictor.measure(predictor.segment(decoded), path)
        wanted = _NEARLY * min(overlay_size or math.inf, max(decoded.shape))
        if decoded.bands[0].mode == "RGB" and max(decoded.bands[0].size) >= wanted:
            return Measured(decoded.bands[0], result.mask, result)
        del decoded
        short, long = sorted(result.mask.shape)
        picture, _ = read_photo(path, overlay_size and overlay_size**2 * short // long)
        return Measured(picture, result.mask, result)

    source = Source(
        found, predictor.mask_classes, measure, found.base.joinpath, predictor.settings, predictor
    )
    return Job(source, out, pixels_per_mm, overlay_size, labelme).run(overwrite)


def measure_labels(
    data: StrPath | None,
    out: StrPath,
    *,
    images: StrPath | None = None,
    masks: StrPath | None = None,
    classes: ClassesLike | None = None,
    format: str | None = None,
    pixels_per_mm: float | None = None,
    overlay_size: int | None = VIEWING_SIZE,
    overwrite: bool = False,
) -> Summary:
    """What `predict` writes, from your own labels and with no model.

    The data and its options are as for `open_dataset`, and the rest as for `predict`.
    """
    base, found, resolved = find_labels(data, images, masks, classes, format)
    if fatal := [problem.message for problem in found.problems if problem.fatal]:
        raise DataError("\n  ".join(fatal))
    for line in describe_problems(found.problems):
        say(line)
    samples = {sample.name(base): sample for sample in found.samples}

    def measure(name: str) -> Measured:
        picture, shape = read_photo(samples[name].photo, overlay_size and overlay_size**2 // 2)
        mask, mended = samples[name].annotation.draw(shape, resolved)
        notes = [problem.message for problem in mended]
        notes += ["Model-labelled, and not changed since."] * samples[name].annotation.unchecked
        measured = measure_mask(mask, resolved, IGNORE)
        if loose := sum(leaf.severity == 100 for leaf in measured.leaves):
            notes.append(f"{loose} lesion(s) lie on no leaf, and count as leaves at 100%.")
        return Measured(picture, mask, measured, notes)

    source = Source(
        Photos(base.absolute(), sorted(samples), labels=[s.annotation.path for s in found.samples]),
        resolved,
        measure,
        lambda name: samples[name].photo,
        {"model": None},
        places=[place for place in locate(data, images, masks) if place],
    )
    return Job(source, out, pixels_per_mm, overlay_size, False).run(overwrite)
