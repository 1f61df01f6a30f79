"""`init` and `tenant`."""

from typing import Any

import click

LOCATIONS = click.Choice(["coarse", "exact", "none"])


@click.command()
@click.option("--broker", metavar="URL", help="mqtts://HOST:PORT. Without it, `collect` runs one.")
@click.option("--lake", metavar="URL", help="A folder, or s3://BUCKET/PREFIX.")
@click.option("--vault", metavar="URL", help="The same; never inside the lake.")
@click.option("--archive", metavar="URL", help="The same, for the encrypted raw batches.")
def init(broker: str | None, **places: str | None) -> None:
    """Write $ODOLAKE_HOME/odolake.toml. The defaults need no init."""
    from pathlib import Path

    import msgspec

    from odolake_collector.home import CONFIG_NAME, Config, Home
    from odolake_collector.storage import open_store
    from odolake_wire.errors import OdolakeError
    from odolake_wire.settings import convert_settings

    before = Home.open()
    document = msgspec.to_builtins(before.config)
    if broker:
        document["broker"] = {**document.get("broker", {}), "url": broker}
    for name, place in places.items():
        if place:
            document[name] = open_store(
                place if "://" in place else str(Path(place).expanduser())
            ).url
    home = Home(before.folder, convert_settings(document, Config, "odolake init"))
    moved = [
        name
        for name in ("lake", "vault")
        if home.resolve(getattr(home.config, name)) != home.resolve(getattr(before.config, name))
    ]
    if moved and before.vault.tenants():
        raise OdolakeError(
            f"this home has tenants, and init moves no data; copy the {moved[0]} yourself and"
            f" then edit {home.folder / CONFIG_NAME}"
        )
    home.save()
    click.echo(f"Wrote {home.folder / CONFIG_NAME}")


@click.group()
def tenant() -> None:
    """Makers or fleets, each with its own lake, keys and privacy policy."""


@tenant.command("add")
@click.argument("name", metavar="TENANT")
@click.option(
    "--location",
    type=LOCATIONS,
    default="coarse",
    show_default=True,
    help="How much of a position is stored.",
)
@click.option(
    "--timezone", metavar="ZONE", default="UTC", show_default=True, help="Where its days start."
)
@click.option("--lake", metavar="URL", help="A bucket or folder of its own.")
def add(name: str, **settings: Any) -> None:
    """Add a tenant, and show what its policy keeps."""
    from odolake_collector.fleet.tenants import add_tenant, describe_policy
    from odolake_collector.home import Home

    home = Home.open()
    added = add_tenant(home, name, **settings)
    click.echo(f"Tenant {name}: location {added.location}, lake at {home.lake(added).url}")
    click.echo("\n".join(describe_policy(added)))


@tenant.command("list")
def list_tenants() -> None:
    """List the tenants."""
    from odolake_collector.home import Home

    home = Home.open()
    for each in home.vault.tenants():
        click.echo(f"{each.name}\t{each.location}\t{each.timezone}\t{home.lake(each).url}")


COMMANDS = [init, tenant]
