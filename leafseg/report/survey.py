"""What `leafseg check` shows of a data set."""

from collections import Counter
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from leafseg.data.formats.base import Problem
from leafseg.data.photos import read_photo
from leafseg.data.survey import Record, Survey
from leafseg.files import replacing, write_text
from leafseg.measure import why_no_severity
from leafseg.report.overlay import contact_sheet, overlay, thumbnail
from leafseg.report.tables import text_table

_SHEET_PHOTOS, _WARNINGS_OF_A_KIND = 20, 10
_DRAFT_HEADER = """\
# The order gives the class ids. Rename the classes as you like, and replace each ? with a
# role: background, leaf, lesion or other. Then save this as classes.yaml in the data set's
# folder, or pass it with --classes.
"""


def survey_to_dict(survey: Survey) -> dict[str, Any]:
    return {
        "format": survey.format,
        "images": survey.images,
        "splits": dict(Counter(record.split for record in survey.records)),
        "classes": survey.pixels,
        "roles": dict(zip(survey.classes.names, survey.classes.roles, strict=True)),
        "ignored_pixels": survey.ignored_pixels,
        "leaks": list(survey.leaks),
        "problems": [asdict(problem) for problem in survey.problems],
    }


def describe_survey(survey: Survey) -> str:
    splits = Counter(record.split for record in survey.records)
    given = any(r.sample.split == r.split == "val" for r in survey.records)
    total = sum(survey.pixels.values()) + survey.ignored_pixels or 1
    rows = [
        (
            i,
            entry.name,
            entry.role or "?",
            " ".join(entry.values),
            f"{100 * survey.pixels[entry.name] / total:.3f}%",
            sum(record.pixels[i] > 0 for record in survey.records),
        )
        for i, entry in enumerate(survey.classes)
    ]
    lines = [
        f"{survey.root}: {survey.images} photos, {survey.format}",
        f"Splits: {', '.join(f'{name} {n}' for name, n in splits.items())} "
        f"({'as given' if given else 'val is drawn from the photos, keeping copies together'})",
        text_table(("Id", "Class", "Role", "Value", "Pixels", "Photos"), rows),
    ]
    if survey.ignored_pixels:
        lines.append(f"Ignored: {100 * survey.ignored_pixels / total:.3f}% of the pixels")
    lines += filter(None, [why_no_severity(survey.classes)])
    return "\n".join(lines + (describe_problems(survey.problems) or ["No problems found."]))


def describe_problems(problems: list[Problem]) -> list[str]:
    """Every error, and the first few warnings of each kind."""
    lines = [f"Error: {problem.message}" for problem in problems if problem.fatal]
    seen: Counter[str] = Counter()
    for problem in (problem for problem in problems if not problem.fatal):
        seen[problem.kind] += 1
        if seen[problem.kind] <= _WARNINGS_OF_A_KIND:
            lines.append(f"Warning: {problem.message}")
    return lines + [
        f"Warning: {n - _WARNINGS_OF_A_KIND} more of the kind {kind!r}; check --json lists them."
        for kind, n in seen.items()
        if n > _WARNINGS_OF_A_KIND
    ]


def write_survey(survey: Survey, folder: Path) -> list[Path]:
    """A draft of ``classes.yaml``, which never replaces another, and a sheet of overlays."""
    text = _DRAFT_HEADER + survey.classes_to_draft().to_yaml()
    drafts = (folder / f"classes{f'-{n}' if n > 1 else ''}.yaml" for n in count(1))
    draft = next(
        p
        for p in drafts
        if not p.exists() or p.read_bytes().splitlines() == text.encode().splitlines()
    )
    write_text(draft, text)
    if not survey.records:
        return [draft]
    cells = []
    for record in _varied(survey):
        mask, _ = record.sample.annotation.draw(record.shape, survey.classes)
        photo, _ = read_photo(record.sample.photo, 512**2)
        cells.append((record.name, thumbnail(overlay(photo, mask, survey.classes, 640))))
    with replacing(folder / "overlays.jpg") as temporary:
        contact_sheet(cells, survey.classes, columns=4).save(temporary, quality=90)
    return [draft, folder / "overlays.jpg"]


def _varied(survey: Survey) -> list[Record]:
    """The photo with the most of each class, and others from all over the set."""
    records = survey.records
    richest = [max(records, key=lambda r: r.pixels[i]) for i in range(len(survey.classes))]
    spread = records[:: max(1, len(records) // _SHEET_PHOTOS)]
    return list({record.name: record for record in richest + spread}.values())[:_SHEET_PHOTOS]
