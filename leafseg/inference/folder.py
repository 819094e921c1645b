"""From folders of photos to a folder of results: `predict`, and `measure_labels` for labels."""

import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from leafseg import __version__
from leafseg.classes import Class, Classes, ClassesLike
from leafseg.data.inputs import Photos, find_photos
from leafseg.data.parallel import MAX_THREADS, prefetch
from leafseg.data.photos import open_picture, read_photo
from leafseg.data.survey import find_labels
from leafseg.data.walking import PREDICTED_LABELS
from leafseg.errors import DataError, UsageError
from leafseg.files import StrPath, digest_of, write_text
from leafseg.inference.hardware import Hardware
from leafseg.inference.loading import ModelLike
from leafseg.inference.predictor import Predictor
from leafseg.measure import Measurements, measure_mask
from leafseg.progress import progress_bar, say
from leafseg.report.html import write_report
from leafseg.report.journal import Entry
from leafseg.report.labelme import write_labelme
from leafseg.report.overlay import VIEWING_SIZE, shrunk
from leafseg.report.results import PICTURES, Tables, output_stems, write_pictures
from leafseg.report.resuming import REPORT, ResultsFolder

#: Photos with more pixels take turns, so that memory holds only one of them.
_LARGE = 40_000_000
#: A picture that is this share of the overlay's size is not decoded again.
_NEARLY = 0.75


@dataclass(frozen=True)
class Summary:
    """Of a folder of results. Photos are named as in its ``results.csv``."""

    folder: Path
    #: Of each photo that was measured, now or by an earlier run.
    severities: dict[str, float | None] = field(repr=False)
    #: Why each of the others could not be.
    errors: dict[str, str]
    #: How many photos have each flag.
    flags: dict[str, int]
    #: How many results an earlier run had made.
    reused: int
    classes: Classes = field(repr=False)


@dataclass(frozen=True)
class _Source:
    """Where masks come from."""

    photos: Photos
    classes: Classes
    #: From a photo's name: its picture at any size, its mask, and the measurements.
    measure: Callable[[str], tuple[Image.Image, np.ndarray, Measurements]]
    #: A photo's file, or its bytes where a label file holds them.
    photo: Callable[[str], Path | bytes]
    settings: dict[str, Any]
    #: None for labels.
    predictor: Predictor | None = None


def predict(
    photos: StrPath | Sequence[StrPath],
    out: StrPath,
    model: ModelLike | Predictor = "mixseg_t",
    *,
    pixels_per_mm: float | None = None,
    overlay_size: int | None = VIEWING_SIZE,
    labelme: bool = False,
    overwrite: bool = False,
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
    """
    found = find_photos(photos)
    predictor = model if isinstance(model, Predictor) else Predictor(model)
    if len(predictor.preprocessing.mean) not in (1, 3):
        raise UsageError("This model takes other channels than photos have. Give Predictor arrays.")
    if found.masks:
        say(f"{found.masks} pictures are the masks of others, and are left out.")

    def measure(name: str) -> tuple[Image.Image, np.ndarray, Measurements]:
        path = found.base / name
        decoded = predictor.read(path)
        result = predictor.measure(predictor.segment(decoded), path)
        wanted = _NEARLY * min(overlay_size or math.inf, max(decoded.shape))
        picture = decoded.bands[0]
        if picture.mode != "RGB" or max(picture.size) < wanted:
            del decoded, picture
            return _picture(path, result.mask.shape, overlay_size), result.mask, result
        return picture, result.mask, result

    source = _Source(
        found, predictor.mask_classes, measure, found.base.joinpath, predictor.settings, predictor
    )
    return _Job(source, out, pixels_per_mm, overlay_size, labelme).run(overwrite)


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
    for problem in found.problems:
        if problem.fatal:
            raise DataError(problem.message)
        say(problem.message)
    samples = {sample.path.relative_to(base).as_posix(): sample for sample in found.samples}

    def measure(name: str) -> tuple[Image.Image, np.ndarray, Measurements]:
        picture, shape = read_photo(samples[name].photo, overlay_size and overlay_size**2 // 2)
        mask, _ = samples[name].annotation.draw(shape, resolved)
        return shrunk(picture, overlay_size), mask, measure_mask(mask, resolved)

    photos, settings = Photos(base.absolute(), sorted(samples)), {"model": None}
    source = _Source(photos, resolved, measure, lambda name: samples[name].photo, settings)
    return _Job(source, out, pixels_per_mm, overlay_size, False).run(overwrite)


def _picture(path: Path, shape: Sequence[int], side: int | None) -> Image.Image:
    return read_photo(path, side and side**2 * min(shape) // max(shape))[0]


class _Job:
    def __init__(
        self,
        source: _Source,
        out: StrPath,
        pixels_per_mm: float | None,
        overlay_size: int | None,
        labelme: bool,
    ) -> None:
        if overlay_size is not None and overlay_size < 16:
            raise UsageError(f"The overlays' size must be 16 or more, not {overlay_size}.")
        self.source, self.out = source, Path(out).expanduser()
        self.overlay_size, self.labelme = overlay_size, labelme
        names, classes = source.photos.names, source.classes
        self.stems = output_stems(names)
        extras = ["unsure_percent", "precision"] if source.predictor else []
        self.tables = Tables(self.out, names, classes, pixels_per_mm, extras)
        self.settings = source.settings | {
            "classes": [[entry.name, entry.role] for entry in classes],
            "pixels_per_mm": pixels_per_mm,
            "overlay_size": overlay_size,
            "leafseg": __version__,
        }
        self.folder = ResultsFolder(self.out, source.photos, self.stems, self.settings)
        self._large = threading.Lock()

    def run(self, overwrite: bool) -> Summary:
        predictor = self.source.predictor
        hardware = Hardware(predictor.device.type if predictor else "cpu")
        with closing(self.folder):
            done = hardware.on_first(lambda: self._begin(overwrite))
            waiting = [name for name in self.source.photos.names if name not in done]
            own = [waiting[i] for i in hardware.share(len(waiting))]
            # Tiles come from few large photos, which keep all the cores busy one at a time.
            apart = bool(predictor and predictor.concurrent and not predictor.tile)
            with _workers(len(own), apart) as threads, progress_bar() as bar:
                entries = prefetch(self._entry, own, threads)
                with closing(entries):
                    for entry in bar.track(entries, len(own), description="Measuring"):
                        self.folder.journal.add(entry, hardware.rank)
                        if hardware.rank == 0:
                            self.tables.append(entry)
            hardware.gather(None)  # waits for the others
            return hardware.on_first(lambda: self._finish(len(done)))

    def _begin(self, overwrite: bool) -> set[str]:
        folders = [*PICTURES, *[PREDICTED_LABELS] * self.labelme]
        done = self.folder.open(folders, self.source.predictor is not None, overwrite)
        self.tables.write(self.folder.journal.entries())
        roles = self.out / PREDICTED_LABELS / "classes.yaml"
        if self.labelme and not (roles.exists() and any(roles.parent.rglob("*.json"))):
            plain = Classes(tuple(Class(entry.name, entry.role) for entry in self.source.classes))
            write_text(roles, plain.to_yaml())
        return done

    def _entry(self, name: str) -> Entry:
        path, stem, classes = self.source.photos.base / name, self.stems[name], self.source.classes
        try:
            with open_picture(self.source.photo(name)) as header:
                large = header.width * header.height > _LARGE
            digest = digest_of(path)  # first, so that a photo that changes meanwhile is done again
            with self._large if large else nullcontext():
                picture, mask, found = self.source.measure(name)
                picture = shrunk(picture, self.overlay_size)
                write_pictures(self.out, stem, picture, mask, classes)
                if self.labelme:
                    write_labelme(str(self.out / PREDICTED_LABELS / stem), path, mask, classes)
                return self.tables.entry(name, digest, stem, found, mask.shape)
        except DataError as error:  # the table is passed on, so it shows no one's folders
            reason = str(error).replace(os.path.join(self.source.photos.base, ""), "")  # noqa: PTH118
            return self.tables.failure(name, stem, reason)

    def _finish(self, reused: int) -> Summary:
        entries, predictor = self.folder.journal.entries, self.source.predictor
        severities, errors, flags = {}, {}, Counter[str]()
        for entry in entries():
            if "mask" in entry.row:
                severities[entry.name] = entry.row["severity_percent"]
                flags.update(entry.row["flags"].split())
            else:
                errors[entry.name] = entry.row["error"]
        if missing := len(self.stems) - len(severities) - len(errors):
            raise DataError(f"{missing} results did not reach {self.out}. All hosts must share it.")
        self.tables.write(entries())
        card = predictor.model.pretrained_cfg if predictor else {}
        title = self.source.photos.base.name
        write_report(self.out / REPORT, title, entries, self.source.classes, self.settings, card)
        self.folder.seal()
        return Summary(self.out, severities, errors, dict(flags), reused, self.source.classes)


@contextmanager
def _workers(photos: int, apart: bool) -> Iterator[int]:
    """How many threads to work on. With ``apart``, each runs the model on its own cores.

    A small model gains more from a photo for each core than from all the cores for each photo.
    """
    cores = torch.get_num_threads()
    busy = max(1, min(cores, MAX_THREADS, photos))
    torch.set_num_threads(cores // busy if apart else cores)
    try:
        yield busy + 1  # one more, for the time spent waiting on the disk
    finally:
        torch.set_num_threads(cores)
