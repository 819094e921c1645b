"""The ``leafseg`` command. Each command imports what it needs when it runs, so help is quick."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from leafseg import __version__
from leafseg.cli import measuring, training, zoo
from leafseg.errors import LeafsegError, is_out_of_memory

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _leafseg(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find leaves and disease lesions in photos, and measure severity."""


for _command in (
    *(measuring.demo, measuring.predict, measuring.measure, measuring.explain),
    *(training.check, training.train, training.evaluate, training.compare),
    *(zoo.models, zoo.export, zoo.push),
):
    app.command("eval" if _command is training.evaluate else None)(_command)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. A problem that the user can put right ends it with a message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # for file names that its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(args, prog_name="leafseg")
        except LeafsegError as error:
            from leafseg.progress import is_first_process

            _fail(str(error) if is_first_process() else "")
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            _fail("There is not enough memory. Close other programs, or work at a smaller size.")


def _fail(message: str) -> NoReturn:
    if message:
        print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
