"""Output folders."""

from pathlib import Path

from leafseg.data.walking import OUTPUT_MARK, owner
from leafseg.errors import UsageError


def claim_folder(folder: Path, command: str) -> Path:
    """Make a folder a command's own. It must be new, empty, or that command's already."""
    folder = folder.expanduser()
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Choose a folder for the output.")
    if owner(folder) != command:
        if any(not path.name.startswith(".") for path in folder.glob("*")):
            raise UsageError(
                f"{folder} holds files that `leafseg {command}` did not write. Choose a new or "
                "empty folder for the output."
            )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OUTPUT_MARK).write_text(command, encoding="utf-8")
    return folder
