"""`odolake-sim drive`."""

import datetime as dt
from pathlib import Path

import click

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("log", type=_FILE)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another car, on other routes.")
@click.option("--days", type=click.IntRange(1, 31), default=1, show_default=True)
@click.option("--trips", type=click.IntRange(1, 12), default=2, show_default=True, help="A day.")
@click.option(
    "--start",
    type=click.DateTime(["%Y-%m-%d"]),
    help="The first UTC day. By default the last day is yesterday.",
)
@click.option("--dbc", type=_FILE, help="Also write the car's DBC to this file.")
def drive(
    log: Path, seed: int, days: int, trips: int, start: dt.datetime | None, dbc: Path | None
) -> None:
    """Write a simulated car's days to a new candump file, and print its truth as JSON."""
    import dataclasses
    import json

    from odolake_sim.vehicle import DBC_PATH, can_frames, simulate, write_candump

    first = start.date() if start else dt.datetime.now(dt.UTC).date() - dt.timedelta(days)
    if not 1990 <= first.year < 2099:
        raise click.BadParameter("give a day from 1990 to 2098", param_hint="--start")
    description = DBC_PATH.read_bytes()
    other_dbc = dbc and dbc.exists() and dbc.read_bytes() != description
    if log.exists() or other_dbc:  # a real recording or DBC is not for overwriting
        raise click.ClickException(f"{dbc if other_dbc else log} exists; name a new file")
    log.parent.mkdir(parents=True, exist_ok=True)
    if dbc:
        dbc.write_bytes(description)
    start_us = int(dt.datetime.combine(first, dt.time(), dt.UTC).timestamp()) * 1_000_000
    vehicle = simulate(seed, start_us, days, trips)
    emitted = can_frames(vehicle)
    write_candump(emitted.frames, log)
    truth = {
        "dbc": str(dbc or DBC_PATH),
        "vin": vehicle.vin,
        "frames": len(emitted.frames),
        "values": emitted.values.total(),
        "trips": list(map(dataclasses.asdict, vehicle.trips)),
    }
    click.echo(json.dumps(truth, indent=2))


COMMANDS = [drive]
