"""`odolake-sim nmea`."""

from pathlib import Path

import click

from odolake_sim.cli.ports import link_option, offer
from odolake_wire.commands import stop_on_signals

_ROLLOVER_US = 1024 * 7 * 86_400_000_000


@click.command()
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Which vehicle.")
@click.option(
    "--baud",
    type=click.Choice([4800, 9600, 19200, 38400, 57600, 115200]),
    default=9600,
    show_default=True,
    help="A reader set to another gets noise.",
)
@click.option("--rollover", is_flag=True, help="Give dates 1,024 weeks early, as old receivers do.")
@link_option
def nmea(seed: int, baud: int, rollover: bool, link: Path | None) -> None:
    """Be a GNSS receiver in a driving car, until Ctrl-C. Prints the port to open."""
    from odolake_sim.nmea import drive, serve_receiver, timed

    stop = stop_on_signals()
    with serve_receiver(timed(drive(seed), -_ROLLOVER_US * rollover), baud) as port:
        offer(port, link, stop)


COMMANDS = [nmea]
