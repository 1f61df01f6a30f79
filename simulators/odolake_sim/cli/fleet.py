"""`odolake-sim fleet`."""

import click

_SHARE = click.FloatRange(0, 0.9)
_SECONDS = click.FloatRange(0, 86_400)


@click.command()
@click.argument("tenant", default="simulated")
@click.option("--vehicles", type=click.IntRange(1, 200_000), default=1000, show_default=True)
@click.option(
    "--seconds", type=_SECONDS, default=60, show_default=True, help="How long they drive."
)
@click.option(
    "--drop", type=_SHARE, default=0.01, show_default=True, help="Share of messages lost."
)
@click.option("--repeat", type=_SHARE, default=0.01, show_default=True, help="And delivered twice.")
@click.option(
    "--delay",
    type=click.FloatRange(0, 60),
    default=0.5,
    show_default=True,
    metavar="SECONDS",
    help="Hold each message for up to this long, which reorders them.",
)
@click.option(
    "--outage",
    type=(_SECONDS, _SECONDS),
    default=(0, 0),
    metavar="AT SECONDS",
    help="Cut every vehicle off, and then let all come back at once.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another drive, and other losses.")
def fleet(
    tenant: str,
    vehicles: int,
    seconds: float,
    drop: float,
    repeat: float,
    delay: float,
    outage: tuple[float, float],
    seed: int,
) -> None:
    """Load a running `odolake collect` with OBD-II and GNSS vehicles, each sending every 5 s.

    It adds TENANT and its devices to $ODOLAKE_HOME, and exits 0 only if the lake then holds every
    value once.
    """
    from odolake_collector.home import Home
    from odolake_sim.fleet.air import Weather
    from odolake_sim.fleet.batches import SECONDS_A_BATCH, VALUES_A_BATCH
    from odolake_sim.fleet.enrol import enrol, stored
    from odolake_sim.fleet.run import Fleet, Reading, check_broker

    def watch(now: Reading) -> None:
        if int(now.time_s) % SECONDS_A_BATCH == 0:
            click.echo(f"{now.time_s:5.0f} s: {now.made:,} batches, {now.backlog:,} unacknowledged")

    home = Home.open()
    check_broker(home)
    devices = enrol(home, tenant, vehicles)
    driving = Fleet(home, tenant, devices, Weather(drop, repeat, delay, *outage), seed)
    end = driving.run(seconds, watch)
    rows, distinct = stored(home, tenant, driving.start_us)
    made = end.made * VALUES_A_BATCH
    click.echo(f"{end.made:,} batches in {end.sent:,} messages, with {made:,} values")
    if not rows == distinct == made:
        raise click.ClickException(f"the lake has {rows:,} of them, {distinct:,} distinct")
    click.echo("The lake has each of them once.")


COMMANDS = [fleet]
