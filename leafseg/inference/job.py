"""Work through many photos, on threads and processes, into a folder of results."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from leafseg import __version__
from leafseg.classes import Classes
from leafseg.data.inputs import Photos
from leafseg.data.parallel import MAX_THREADS, prefetch
from leafseg.data.photos import open_picture
from leafseg.data.walking import PREDICTED_LABELS
from leafseg.errors import DataError, UsageError, is_out_of_memory
from leafseg.files import StrPath, digest_of
from leafseg.inference.hardware import Hardware
from leafseg.inference.predictor import Predictor
from leafseg.measure import Measurements
from leafseg.progress import progress_bar, say
from leafseg.report.html import write_report
from leafseg.report.journal import Entry
from leafseg.report.labelme import is_corrected, write_classes, write_labelme
from leafseg.report.overlay import shrunk
from leafseg.report.results import PICTURES, Tables, output_stems, write_pictures
from leafseg.report.resuming import REPORT, ResultsFolder

#: Photos with more pixels take turns, so that memory holds only one of them.
_LARGE = 40_000_000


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
    #: Of each photo that has one: what was mended in its labels, or why it has no severity.
    notes: dict[str, str] = field(repr=False)
    #: How many results an earlier run had made.
    reused: int
    classes: Classes = field(repr=False)


class Measured(NamedTuple):
    #: The photo at any size.
    picture: Image.Image
    mask: np.ndarray
    found: Measurements
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """Where masks come from. The functions take a photo's name."""

    photos: Photos
    classes: Classes
    measure: Callable[[str], Measured]
    #: A photo's file, or its bytes where a label file holds them.
    photo: Callable[[str], Path | bytes]
    settings: dict[str, Any]
    #: None for labels.
    predictor: Predictor | None = None
    #: Other folders that messages may name.
    places: Sequence[Path] = ()


class Job:
    def __init__(
        self,
        source: Source,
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
        extras = ["unsure_percent", "specks_px", "precision"] if source.predictor else []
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
        self.folder.seal(finished=False)
        if self.labelme:
            write_classes(self.out / PREDICTED_LABELS / "classes.yaml", self.source.classes)
            labels = (
                self.out / PREDICTED_LABELS / f"{stem}.json"
                for name, stem in self.stems.items()
                if name not in done
            )
            if kept := [*filter(is_corrected, labels)]:
                say(
                    f"{len(kept)} corrected file(s) are kept, such as {kept[0]}. "
                    "Photos of those names get no new ones."
                )
        return done

    def _entry(self, name: str) -> Entry:
        path, stem, classes = self.source.photos.base / name, self.stems[name], self.source.classes
        try:
            with open_picture(self.source.photo(name)) as header:
                large = header.width * header.height > _LARGE
            digest = digest_of(path)  # first, so that a photo that changes meanwhile is done again
            with self._large if large else nullcontext():
                picture, mask, found, notes = self.source.measure(name)
                picture = shrunk(picture, self.overlay_size)
                write_pictures(self.out, stem, picture, mask, classes)
                if self.labelme:
                    write_labelme(str(self.out / PREDICTED_LABELS / stem), path, mask, classes)
            notes = list(map(self._without_paths, notes))
            entry = self.tables.entry(name, digest, stem, found, mask.shape, notes)
            return replace(entry, labelme=self.labelme)
        except DataError as error:
            reason = self._without_paths(str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            reason = "There is not enough memory for it."
        return self.tables.failure(name, stem, reason if name in reason else f"{name}: {reason}")

    def _without_paths(self, message: str) -> str:
        """The tables are passed on, so they show no one's folders."""
        for place in (self.source.photos.base, *self.source.places):
            if place.is_absolute() and place.name:
                message = message.replace(f"{place}{os.sep}", "")
        return message

    def _finish(self, reused: int) -> Summary:
        entries, predictor = self.folder.journal.entries, self.source.predictor
        severities, errors, notes, flags = {}, {}, {}, Counter[str]()
        for entry in entries():
            if "mask" in entry.row:
                severities[entry.name] = entry.row["severity_percent"]
                flags.update(entry.row["flags"].split())
                if entry.row["note"]:
                    notes[entry.name] = entry.row["note"]
            else:
                errors[entry.name] = entry.row["error"]
        if missing := len(self.stems) - len(severities) - len(errors):
            raise DataError(f"{missing} results did not reach {self.out}. All hosts must share it.")
        self.tables.write(entries())
        card = predictor.model.pretrained_cfg | {"caution": predictor.caution} if predictor else {}
        title = self.source.photos.base.name
        write_report(self.out / REPORT, title, entries, self.source.classes, self.settings, card)
        self.folder.seal(finished=True)
        return Summary(
            self.out, severities, errors, dict(flags), notes, reused, self.source.classes
        )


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
