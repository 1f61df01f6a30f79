"""`odolake-agent install`."""

import sys
from pathlib import Path

import click

from odolake_agent.process import lean_imports


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--bitrate",
    "bitrates",
    multiple=True,
    metavar="[BUS=]RATE[/FD_RATE]",
    help="Of the SocketCAN interfaces. If not given it stays as it is, or else is 500000.",
)
@click.option(
    "--acknowledge/--listen-only",
    default=None,
    help="Whether CAN controllers acknowledge frames. At first only one that polls OBD-II does.",
)
@click.option("--bluetooth", metavar="ADDRESS", help="Make this paired adapter /dev/rfcomm0.")
def install(
    folder: Path, bitrates: tuple[str, ...], acknowledge: bool | None, bluetooth: str | None
) -> None:
    """Install and start the service, from the FOLDER that `odolake device add` wrote."""
    with lean_imports():
        from odolake_agent.install import apply
        from odolake_agent.install.plan import CONFIG_NAME, Choices

    program = Path(sys.argv[0]).resolve()
    folder = folder.parent if folder.name == CONFIG_NAME else folder
    for line in apply.install(folder, program, Choices(bitrates, acknowledge, bluetooth)):
        click.echo(line)
    click.echo(f"With the ignition on, check it: sudo {program} doctor")


COMMANDS = [install]
