"""`token` and `serve`."""

import datetime as dt
from pathlib import Path
from typing import Any

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def token() -> None:
    """Ways into the dashboard and the API, each for one tenant and one role."""


@token.command("add")
@click.argument("tenant")
@click.option(
    "--role",
    type=click.Choice(["admin", "viewer", "partner"]),
    required=True,
    help="admin sees device names, viewer pseudonyms, partner cells of 10 vehicles or more.",
)
@click.option("--vehicle", metavar="DEVICE|PSEUDONYM", help="Show this vehicle and no other.")
@click.option(
    "--grant",
    metavar="DEVICE|PSEUDONYM",
    multiple=True,
    help="Show a partner this vehicle's faults.",
)
@click.option("--days", type=click.IntRange(1, 36_500), help="Expire after this many days.")
@click.option("--label", default="", help="Whose it is, for `token list`.")
def add(
    tenant: str,
    role: Any,
    vehicle: str | None,
    grant: tuple[str, ...],
    days: int | None,
    label: str,
) -> None:
    """Print a new token. It is stored hashed, so it cannot be shown again."""
    from odolake_collector.home import Home
    from odolake_collector.web.tokens import add_token

    if role == "partner" and vehicle is not None:
        raise click.UsageError("a partner sees no one vehicle; --grant shows it a vehicle's faults")
    if role != "partner" and grant:
        raise click.UsageError(f"--grant is for a partner; --vehicle limits the role {role}")
    home, vehicles = Home.open(), grant if vehicle is None else [vehicle]
    click.echo(add_token(home, home.vault.tenant(tenant), role, vehicles, days, label)[0])


@token.command("list")
@click.argument("tenant")
def list_all(tenant: str) -> None:
    """List a tenant's tokens: id, role, state, expiry, devices and label."""
    from odolake_collector.home import Home
    from odolake_collector.web.tokens import list_tokens

    home = Home.open()
    for each in list_tokens(home, home.vault.tenant(tenant).name):
        expiry = "no expiry"
        if each.expires_s:
            expiry = f"{dt.datetime.fromtimestamp(each.expires_s, dt.UTC):%Y-%m-%dT%H:%MZ}"
        devices = ",".join(reference.device for reference in each.vehicles) or "-"
        click.echo("\t".join([each.id, each.role, each.state, expiry, devices, each.label]))


@token.command()
@click.argument("tenant")
@click.argument("name", metavar="ID|TOKEN")
def revoke(tenant: str, name: str) -> None:
    """End a token, from its next request on."""
    from odolake_collector.home import Home
    from odolake_collector.web.tokens import revoke_token

    home = Home.open()
    click.echo(f"Revoked {revoke_token(home, home.vault.tenant(tenant).name, name).id}")


@click.command()
@click.option("--port", type=click.IntRange(0, 65_535), default=8000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--tls", type=(_FILE, _FILE), metavar="CERT KEY", help="Serve HTTPS; PEM files.")
@click.option("--tiles", metavar="URL", help="The street map, in place of OpenStreetMap's.")
def serve(port: int, host: str, tls: tuple[Path, Path] | None, tiles: str | None) -> None:
    """Serve the dashboard, and /api/v1/TENANT/TABLE for a Bearer token."""
    from odolake_collector.home import Home
    from odolake_collector.web import server

    server.serve(Home.open(), host, port, click.echo, tls, tiles)


COMMANDS = [token, serve]
