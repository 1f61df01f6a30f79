"""`init` and `tenant`."""

from typing import Any

import click

from odolake_collector.cli.rights import yes_option

LOCATIONS = click.Choice(["coarse", "exact", "none"])


@click.command()
@click.option("--broker", metavar="URL", help="mqtts://HOST:PORT. Without it, `collect` runs one.")
@click.option("--lake", metavar="URL", help="A folder, or s3://BUCKET/PREFIX.")
@click.option("--vault", metavar="URL", help="The same; never inside the lake.")
@click.option("--archive", metavar="URL", help="The same, for the encrypted raw batches.")
@click.option(
    "--make-buckets", is_flag=True, help="Create those that are missing, as private ones."
)
def init(broker: str | None, make_buckets: bool, **places: str | None) -> None:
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
    # An archive that is left behind would be out of the reach of erasure and retention.
    moved = [name for name, place in home.places.items() if place != before.places[name]]
    if moved and before.vault.tenants():
        raise OdolakeError(
            f"this home has tenants, and init moves no data; copy the {moved[0]} yourself and"
            f" then edit {home.folder / CONFIG_NAME}"
        )
    buckets = [place for place in home.places.values() if place.startswith("s3://")]
    if make_buckets:
        from odolake_collector.cloud.apply import make_missing_buckets

        for url in make_missing_buckets(buckets):
            click.echo(f"Made {url}")
    home.save()
    click.echo(f"Wrote {home.folder / CONFIG_NAME}")
    if buckets and not make_buckets:
        click.echo("If its buckets do not exist yet, run `odolake init --make-buckets`.")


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


@tenant.command("set")
@click.argument("name", metavar="TENANT")
@click.option("--location", type=LOCATIONS, help="A tighter one also rewrites what is stored.")
@click.option("--timezone", metavar="ZONE")
@click.option(
    "--keep",
    multiple=True,
    metavar="[TABLE=]DAYS",
    help="Retention of one table or of all; 0 is for ever.",
)
@click.option("--archive-days", type=click.IntRange(0, 3650), help="0 turns the archive off.")
@click.option(
    "--max-batches-per-s", type=click.FloatRange(0), help="For each collector; 0 is no limit."
)
@click.option(
    "--max-mb-per-day", type=click.FloatRange(0), help="For each collector; 0 is no limit."
)
@yes_option
def set_(name: str, keep: tuple[str, ...], yes: bool, **settings: Any) -> None:
    """Change a tenant's policy, retention or limits. With no option, show them."""
    from odolake_collector.fleet.tenants import describe_policy
    from odolake_collector.home import Home
    from odolake_collector.rights.policy import set_tenant, tighter
    from odolake_collector.upkeep.retention import parse_keep
    from odolake_dbc.logs.times import zone_of

    home = Home.open()
    current = home.vault.tenant(name)
    changes = {key: value for key, value in settings.items() if value is not None}
    zone_of(changes.get("timezone", "UTC"))
    if keep:
        changes["keep_days"] = parse_keep(keep, current.keep_days)
    if tighter(changes.get("location", current.location), current.location) and not yes:
        click.confirm(
            "Stored positions will be rewritten, which cannot be undone. Go on?", abort=True
        )
    shorter = [
        f"{table} older than {days} days"
        for table, days in changes.get("keep_days", {}).items()
        if days < current.keep_days.get(table, days + 1)
    ]
    if shorter and not yes:
        click.confirm(f"Upkeep will delete for good: {', '.join(shorter)}. Go on?", abort=True)
    if changes:
        current = set_tenant(home, name, **changes)
    click.echo("\n".join(describe_policy(current)))
    if "location" in changes:
        click.echo("Write each gateway's folder again (`device add --out`), so that it knows too.")


@tenant.command()
@click.argument("name", metavar="TENANT")
@yes_option
def remove(name: str, yes: bool) -> None:
    """Erase a tenant: its lake, archive, devices and keys. Its audit log stays."""
    import json

    from odolake_collector.home import Home
    from odolake_collector.rights.remove import remove_tenant

    home = Home.open()
    found = home.vault.tenant(name)
    devices = len(home.vault.devices(name))
    click.echo(f"{name}: {devices:,} devices, the lake at {home.lake(found).url}, and the archive")
    if not yes:
        click.confirm("This cannot be undone. Remove?", abort=True)
    click.echo(f"Removed. Receipt: {json.dumps(remove_tenant(home, found))}")


COMMANDS = [init, tenant]
