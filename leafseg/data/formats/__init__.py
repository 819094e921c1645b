"""Annotation formats. Every module here is imported, so a new format only registers itself."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from leafseg.classes import Classes, ClassesLike
from leafseg.data.formats import mask_folders
from leafseg.data.formats.base import FORMATS, Found
from leafseg.data.formats.mask_values import classes_for_masks
from leafseg.data.formats.shapes import classes_for_labels, spelling_problems, with_new_labels
from leafseg.data.walking import PREDICTED_LABELS, fold, is_picture, owner, walk
from leafseg.errors import DataError, UsageError, suggest

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)


def discover(
    root: Path, format: str | None = None, images: Path | None = None, masks: Path | None = None
) -> Found:
    """List the photos and their annotations, without opening a picture."""
    for folder in (root, images, masks):
        if folder is not None and not folder.is_dir():
            archive = " Unpack it first." if folder.suffix.lower() == ".zip" else ""
            raise DataError(f"{folder} is not a folder.{archive}")
    if (images is None) != (masks is None):
        raise UsageError("Give both the folder of images and the folder of masks, or neither.")
    if images is not None and masks is not None:
        return mask_folders.read_given(images, masks)
    names = sorted(FORMATS, key=lambda name: FORMATS[name].order)
    if format is not None and format not in names:
        raise UsageError(f"The formats are {', '.join(names)}.{suggest(format, names)}")
    files = walk(root, labels=True)
    failed = None
    for name in [format] if format else names:
        found = FORMATS[name].read(root, files)
        if found and found.samples:
            return found
        failed = failed or found
    if failed:
        return failed
    count = sum(map(is_picture, files))
    raise DataError(
        f"{root} has {count} pictures, but no annotations that leafseg knows: "
        f"{', '.join(FORMATS[name].title for name in names)}. For masks in another layout, give "
        "--images and --masks."
        if count
        else f"{root} has no photos."
    )


def resolve_classes(root: Path, found: Found, given: ClassesLike | None) -> Classes:
    """The classes that the user gives, else those of ``classes.yaml``, else the export's own."""
    own = [p for p in sorted(root.iterdir()) if fold(p.name) in ("classes.yaml", "classes.yml")]
    source = given if given is not None else next(iter(own), None)
    stated = None if source is None else Classes.of(source)
    if found.labels is None:
        paths = [sample.annotation.path for sample in found.samples]
        return classes_for_masks(paths, stated, found.classes)
    if stated and given is None and owner(root) == PREDICTED_LABELS:
        stated = with_new_labels(stated, found.labels)  # the file is leafseg's, and came first
    classes = classes_for_labels(found.labels, stated)
    found.problems += spelling_problems(found.labels, classes)
    return classes
