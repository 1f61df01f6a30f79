"""What the simulated serial devices share: a port that is offered until Ctrl-C."""

import threading
from pathlib import Path

import click

link_option = click.option(
    "--link",
    type=click.Path(path_type=Path),
    help="Also offer the pty at this path, which a configuration can name beforehand.",
)


def offer(port: str, link: Path | None, stop: threading.Event) -> None:
    if link:
        if link.is_symlink() and link.readlink().parent == Path(port).parent:
            link.unlink()  # left by a simulator that was killed
        link.symlink_to(port)
    try:
        click.echo(port)
        stop.wait()
    finally:
        if link:  # or it would come to name whichever terminal gets that number next
            link.unlink(missing_ok=True)
