"""Which earlier results in a folder still hold, which may go, and what is not ours to touch."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from leafseg.data.inputs import Photos
from leafseg.data.parallel import parallel_map
from leafseg.data.walking import PREDICTED_LABELS, RESULTS_STATE, owner
from leafseg.errors import DataError, UsageError
from leafseg.files import digest_of, is_temporary, read_json, write_text
from leafseg.progress import say
from leafseg.report import labelme
from leafseg.report.folders import claim_folder, is_foreign, require_no_file
from leafseg.report.journal import Entry, Journal
from leafseg.report.results import PICTURES, TABLES

REPORT = "report.html"
_TABLE_FILES = [f"{table}.csv" for table in TABLES]
_FEW = 3
_OTHER_OUT = "Choose another --out, or give --overwrite to replace them."


@dataclass(frozen=True)
class Plan:
    """What a run is about to write. It is stored first, so that all that it wrote is known."""

    settings: dict[str, Any]
    #: A hash of where the photos are. The path itself would travel with the folder.
    place: str
    #: For each photo, the path of its pictures.
    stems: dict[str, str]
    #: The size and digest of each table. Until the run has finished, it appends to them.
    tables: dict[str, list[Any]] = field(default_factory=dict)
    finished: bool = False


class ResultsFolder:
    """Holds a lock on the folder, so that two runs cannot write to it at once."""

    def __init__(self, path: Path, photos: Photos, stems: dict[str, str], settings: dict) -> None:
        self.path, self.photos = path, photos
        place = hashlib.sha256(os.fsencode(photos.base.resolve())).hexdigest()
        self.plan = Plan(json.loads(json.dumps(settings)), place, stems)
        self.journal = Journal(path / RESULTS_STATE)
        self._plan_file = path / RESULTS_STATE / "plan.json"
        self._lock = FileLock(path / RESULTS_STATE / "lock", blocking=False)

    def open(self, folders: Collection[str], reuse: bool, overwrite: bool) -> set[str]:
        """Take the folder, clear what no longer holds, and return the photos that are done.

        ``folders`` are those that the run writes to. Nothing changes before all checks pass.
        """
        self._require_ours(folders)
        self.journal.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise UsageError(f"Another run is writing to {self.path}.") from error
        earlier = self._earlier_plan()
        done = set() if overwrite else self._unchanged(earlier)
        entries = (entry for entry in self.journal.entries() if reuse and entry.name in done)
        done = {entry.name for entry in entries if self._is_whole(entry, folders)}
        ours = set(earlier.stems.values())
        for stem in set(self.plan.stems.values()) - ours:
            if found := next(filter(Path.exists, self._pictures(stem)), None):
                raise UsageError(f"{found} is no result of leafseg's. Move it away first.")

        self._set_aside_edited_tables(earlier)
        (self.path / REPORT).unlink(missing_ok=True)
        self.journal.replace(entry for entry in self.journal.entries() if entry.name in done)
        for folder in folders:
            claim_folder(self.path / folder, folder)
        self._remove(ours - {self.plan.stems[name] for name in done})
        write_text(self._plan_file, json.dumps(asdict(self.plan)))
        return done

    def seal(self, finished: bool) -> None:
        """Note the tables as they are, so that the next run can tell whether they were edited."""
        paths = (self.path / name for name in _TABLE_FILES)
        tables = {path.name: [path.stat().st_size, digest_of(path)] for path in paths}
        plan = replace(self.plan, tables=tables, finished=finished)
        write_text(self._plan_file, json.dumps(asdict(plan)))

    def close(self) -> None:
        self._lock.release()

    def _require_ours(self, folders: Collection[str]) -> None:
        require_no_file(self.path)
        files = [] if self.journal.folder.is_dir() else [REPORT, *_TABLE_FILES]
        for path in (self.path / name for name in (*folders, *files)):
            if path.is_file() or is_foreign(path, path.name):
                raise UsageError(f"{path} was not written by leafseg here. Choose another --out.")
        places = [(self.path / folder).resolve() for folder in (*PICTURES, PREDICTED_LABELS)]
        places = [place for place in places if owner(place)]
        for path in [*self.photos.paths, *self.photos.labels] if places else []:
            if any(map(path.resolve().is_relative_to, places)):
                raise UsageError(f"{path} is an input, and would be lost. Choose another --out.")

    def _earlier_plan(self) -> Plan:
        if not self._plan_file.exists():
            return Plan({}, "", {})
        try:
            plan = Plan(**read_json(self._plan_file))
            tables = {name: [int(size), digest] for name, (size, digest) in plan.tables.items()}
            return replace(
                plan, settings=dict(plan.settings), stems=dict(plan.stems), tables=tables
            )
        except (ValueError, TypeError, AttributeError) as error:
            raise DataError(f"{self._plan_file} is damaged. Choose another --out.") from error

    def _unchanged(self, earlier: Plan) -> set[str]:
        """The measured photos that are as they were. Raises if others' results would be lost."""
        digests = {entry.name: entry.digest for entry in self.journal.entries() if entry.digest}
        if not digests:
            return set()
        for key, value in self.plan.settings.items():
            if (old := earlier.settings.get(key)) != value:
                raise UsageError(
                    f"{self.path} holds results made with {key} {_words(old)}, "
                    f"not {_words(value)}. {_OTHER_OUT}"
                )
        shared = [name for name in digests if name in self.plan.stems]
        found = parallel_map(lambda name: digest_of(self.photos.base / name), shared, "Comparing")
        same = {name for name, digest in zip(shared, found, strict=True) if digest == digests[name]}
        dropped = digests.keys() - self.plan.stems.keys()
        if earlier.place != self.plan.place:  # a moved folder, or another with the same names
            lost = len(same) < len(digests)
        else:  # photos may have been changed or deleted, but not the whole set swapped
            swapped = len(dropped) > len(same) or (not same and len(digests) > _FEW)
            lost = swapped or any((self.photos.base / name).exists() for name in dropped)
        if lost:
            raise UsageError(f"{self.path} holds the results of other photos. {_OTHER_OUT}")
        if dropped:
            say(f"{len(dropped)} photo(s) are gone, such as {min(dropped)}. So are their results.")
        if changed := set(shared) - same:
            say(f"{len(changed)} photo(s) have changed, such as {min(changed)}.")
        return same

    def _is_whole(self, entry: Entry, folders: Collection[str]) -> bool:
        """A single Labelme file that is gone was deleted on purpose, and stays so."""
        labelled = entry.labelme and (self.path / PREDICTED_LABELS).is_dir()
        return (
            entry.stem == self.plan.stems[entry.name]
            and all(map(Path.exists, self._pictures(entry.stem)))
            and (labelled or PREDICTED_LABELS not in folders)
        )

    def _pictures(self, stem: str) -> Iterator[Path]:
        return (self.path / folder / (stem + suffix) for folder, suffix in PICTURES.items())

    def _remove(self, stems: set[str]) -> None:
        """By listing the folders, so that no stored path leads out of them. Corrections stay."""
        for path in filter(is_temporary, [*self.path.iterdir(), *self.journal.folder.iterdir()]):
            path.unlink()
        for folder in (self.path / name for name in (*PICTURES, PREDICTED_LABELS)):
            if owner(folder) != folder.name:
                continue
            suffixes = [PICTURES[folder.name]] if folder.name in PICTURES else labelme.SUFFIXES
            # The JSON goes last, as it says whether its photo stays.
            for path in sorted(folder.rglob("*"), key=lambda path: path.suffix == ".json"):
                stem = path.relative_to(folder).as_posix().removesuffix(path.suffix)
                stale = stem in stems and path.suffix in suffixes
                if is_temporary(path) or (
                    stale and not labelme.is_corrected(path.with_suffix(".json"))
                ):
                    path.unlink()

    def _set_aside_edited_tables(self, earlier: Plan) -> None:
        for name, (size, digest) in earlier.tables.items():
            path = self.path / name
            found = digest_of(path) if earlier.finished else digest_of(path, size)
            if name in _TABLE_FILES and found not in (None, digest):
                copies = (path.with_stem(f"{path.stem}_edited_{n}") for n in count(1))
                copy = path.rename(next(copy for copy in copies if not copy.exists()))
                say(f"{path} was edited, and is kept as {copy.name}.")


def _words(setting: Any) -> str:
    if isinstance(setting, list):
        inner = any(isinstance(item, list) for item in setting)
        return (", " if inner else "/").join(map(_words, setting))
    return "unset" if setting is None else str(setting)
