"""The `npulab` command. Each command imports what it needs when it runs, so `--help` is instant."""

import gc
import logging
import os
import sys
from contextlib import redirect_stdout
from copy import copy
from typing import Annotated, TextIO, cast

import typer

from ...hwconfigs.common.errors import NpulabError, as_text
from ...hwconfigs.common.guard import guarding
from ...hwconfigs.common.release import RELEASE
from . import debugging, decoders, hardware, models, options, running, sweeping
from .streams import CheckedOutput

app = typer.Typer(
    help="Compile ONNX models for a configurable NPU, simulate them cycle by cycle, and validate them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"npulab {RELEASE}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Holds the flags that come before a command."""


for _module in (running, hardware, sweeping, debugging, decoders, models):
    for _name, _command in _module.COMMANDS.items():
        app.command(_name)(_command)


def _app_for(arguments: list[str]) -> typer.Typer:
    """Typer builds the flags of all its commands, so it is given only the one that is named."""
    one, named = (
        copy(app),
        [each for each in app.registered_commands if [each.name] == arguments[:1]],
    )
    one.registered_commands = named or app.registered_commands
    return one


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(
            "warning: " * (record.levelno >= logging.WARNING) + record.getMessage(), file=sys.stderr
        )


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(
        400_000
    )  # more objects than a short command makes, as it would collect nothing
    os.environ.pop("NUMBA_DISABLE_JIT", None)  # the kernels exist only as machine code
    log = logging.getLogger("npulab")
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="replace")
    options.ARGUMENTS[:] = sys.argv[1:] if arguments is None else arguments
    output = CheckedOutput(sys.stdout)
    try:
        with guarding(), redirect_stdout(cast(TextIO, output) if sys.stdout else None):
            try:
                _app_for(options.ARGUMENTS)(options.ARGUMENTS, prog_name="npulab")
            finally:
                print(end="", flush=True)
    except NpulabError as error:
        print("error: " + str(error).replace("\n", "\n       "), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # from a library's own files, such as its cache
        where = as_text(f"{error.filename}: ") if error.filename else ""
        print(
            f"error: {where}{error.strerror or error}. Check the disk and its limits.",
            file=sys.stderr,
        )
        sys.exit(NpulabError.exit_status)
    except MemoryError:
        print(
            "error: this host ran out of memory. Use a smaller --shape, or --timing-only.",
            file=sys.stderr,
        )
        sys.exit(NpulabError.exit_status)
    finally:
        gc.freeze()  # or exiting would spend a third of a second on collecting
