"""The command line. A command parses, calls the library and prints.

Command modules import the library inside their functions, which keeps `--help` quick.
"""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gpucomp import __version__
from gpucomp.cli import (
    audit,
    classifying,
    console,
    duplicates,
    fractal,
    index,
    pca,
    reproduce,
    serve,
    similarity,
    system,
    texture,
)
from gpucomp.cli.help import SectionedGroup, add_sections
from gpucomp.errors import GpucompError

_INTERRUPTED = 130

app = typer.Typer(
    cls=SectionedGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(duplicates.app)
app.add_typer(similarity.app)
app.add_typer(classifying.app)
app.add_typer(audit.app)
app.add_typer(serve.app)
app.add_typer(index.app, name="index")
app.add_typer(fractal.app, name="fractal")
app.add_typer(texture.app, name="texture")
app.add_typer(pca.app, name="pca")
app.add_typer(reproduce.app)
app.add_typer(system.app)
add_sections(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpucomp {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Recognise images by compressing them, with no pretrained model.

    Example: gpucomp demo
    """


def run(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    with console.attached():
        try:
            console.root_command()(args, prog_name="gpucomp")
        except SystemExit as done:
            return int(done.code or 0)
        except GpucompError as error:
            console.say(f"error: {console.with_flags(str(error))}")
        except SystemError as error:  # Numba wraps a Ctrl-C that comes as a kernel returns.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                return _INTERRUPTED
            raise
        except ModuleNotFoundError as error:
            console.say(f"error: this needs the package {error.name}, which is not installed")
        except MemoryError:
            console.say("error: out of memory; lower --memory")
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            console.say(f"error: {place}{error.strerror or error}")
    return 1


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # File names need not be valid in any encoding.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # Our own threads fill the cores.
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    status = run()
    gc.freeze()  # Nor need the exit look for any.
    if status == _INTERRUPTED:
        console.say("interrupted")
        os._exit(status)  # Outputs are already tidied; do not wait for the threads' last tiles.
    sys.exit(status)
