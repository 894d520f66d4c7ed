"""serve."""

import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console
from gpucomp.cli.options import Labels, Prefer, Protect, Unlabelled, computes
from gpucomp.cli.reading import reads

app = typer.Typer()


@app.command()
@computes
@reads
def serve(
    gallery: Annotated[
        Path, typer.Argument(metavar="GALLERY", help="A folder, a stack or an index.")
    ],
    resources: Any,
    reading: Any,
    port: Annotated[
        int, typer.Option(metavar="N", help="Default: any free port.", show_default=False)
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    labels: Labels = None,
    unlabelled: Unlabelled = None,
    review: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Keep decisions and labels here. Default: GALLERY.review."
        ),
    ] = None,
    move_to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Move copies here. Default: GALLERY.review/moved."),
    ] = None,
    prefer: Prefer = None,
    protect: Protect = None,
) -> None:
    """Search a gallery, review its duplicates and label it in the browser.

    Only this machine can reach the page, and only with the token in the printed address.

    Example: gpucomp serve photos
    """
    import webbrowser

    from gpucomp.server import Server, Workspace
    from gpucomp.similarity import Options
    from gpucomp.similarity.copies.spare.wishes import Wishes

    options = Options(reading=reading, resources=resources)
    wishes = Wishes.of(prefer or (), protect or ())
    workspace = Workspace(gallery, options, labels, review, move_to, wishes, unlabelled or ())
    server = Server(workspace, port, console.with_flags)
    screen = "unlabelled" if unlabelled else ""
    print(server.address(screen=screen), flush=True)
    console.say(f"serving {gallery} at the address above; press Ctrl-C to stop")
    if not no_browser:  # A browser in the terminal would not return until it is closed.
        address = server.address(once=True, screen=screen)
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.run()
