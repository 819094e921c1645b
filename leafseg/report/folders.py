"""Output folders."""

from pathlib import Path

from leafseg.data.walking import OUTPUT_MARK, owner
from leafseg.errors import UsageError
from leafseg.files import write_text


def is_foreign(folder: Path, name: str) -> bool:
    """Whether a folder has visible files, and is not marked as the output called ``name``."""
    return owner(folder) != name and any(path.name[0] != "." for path in folder.glob("*"))


def require_no_file(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Choose a folder for the output.")


def claim_folder(folder: Path, command: str) -> Path:
    """Make a folder a command's own. It must be new, empty, or that command's already."""
    folder = folder.expanduser()
    require_no_file(folder)
    if is_foreign(folder, command):
        raise UsageError(
            f"{folder} holds files that `leafseg {command}` did not write. Choose a new or empty "
            "folder for the output."
        )
    write_text(folder / OUTPUT_MARK, command)  # every time, so that a read-only folder fails now
    return folder
