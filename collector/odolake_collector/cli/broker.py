"""`broker`."""

from pathlib import Path

import click

_PORT = click.IntRange(1, 65_535)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group()
def broker() -> None:
    """A Mosquitto of your own."""


@broker.command("init")
@click.argument("host")
@click.option("--out", type=_FOLDER, required=True, help="Gets mosquitto.conf and its files.")
@click.option("--port", type=_PORT, default=8883, show_default=True, help="For vehicles.")
@click.option(
    "--bind",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="Where it listens; 0.0.0.0 for vehicles to reach it.",
)
@click.option(
    "--collector-host",
    metavar="HOST",
    default="127.0.0.1",
    show_default=True,
    help="The broker as collectors reach it.",
)
@click.option(
    "--collector-port", type=_PORT, default=8884, show_default=True, help="For collectors."
)
@click.option("--installed-at", type=_FOLDER, help="Where Mosquitto finds --out, if elsewhere.")
def init(
    host: str,
    out: Path,
    port: int,
    bind: str,
    collector_host: str,
    collector_port: int,
    installed_at: Path | None,
) -> None:
    """Write a configuration with mutual TLS and a topic ACL for each device.

    HOST is the broker's name as vehicles reach it. Run this again, and restart Mosquitto, to shut
    out the certificates of revoked devices.
    """
    from odolake_collector.broker.mosquitto import CONF_NAME, LOOPBACK, Site, endpoint, set_up
    from odolake_collector.home import Home

    site = Site(endpoint(host, port), endpoint(collector_host, collector_port), bind)
    revoked = set_up(Home.open(), site, out, installed_at)
    click.echo(f"Wrote {out}; {revoked:,} certificates are revoked.")
    at = installed_at or out
    click.echo(f"Run: mosquitto -c {at / CONF_NAME}")
    click.echo(f"If root starts it, it reads as another user; first: chown -R mosquitto: {at}")
    click.echo(f"`device add --out` now issues certificates for {site.vehicles.url}.")
    if bind == LOOPBACK and not site.vehicles.loopback:
        click.echo("It listens on loopback, where no vehicle can reach it; add --bind 0.0.0.0.")


COMMANDS = [broker]
