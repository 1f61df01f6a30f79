"""`odolake aggregate` and `odolake cells`."""

import datetime as dt
import json
from pathlib import Path
from typing import TextIO

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_DATE = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("tenant")
@click.option("--config", type=_FILE, help="Store an aggregations.json, which fills tripsummary.")
@click.option("--rules", type=_FILE, help="Store a TOML file of rules, which fills events.")
@click.option("--places", type=_FILE, help="Store a GeoJSON file of places, which fills visits.")
@click.option(
    "--forget",
    type=click.Choice(["config", "rules", "places"]),
    multiple=True,
    help="Drop a stored file, and the rows that came of it.",
)
@click.option("--allow-missing", is_flag=True, help="Accept names that the lake does not hold yet.")
@click.option("--rebuild", is_flag=True, help="Redo every day, not only those that changed.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
def aggregate(
    tenant: str,
    config: Path | None,
    rules: Path | None,
    places: Path | None,
    forget: tuple[str, ...],
    allow_missing: bool,
    rebuild: bool,
    scheduler: str | None,
) -> None:
    """Bring trips, cells, faults and the other derived tables up to date."""
    from odolake_collector.aggregate import run
    from odolake_collector.aggregate.settings import stored
    from odolake_collector.aggregate.settings.configure import configure
    from odolake_collector.home import Home

    home = Home.open()
    warnings = configure(home, home.vault.tenant(tenant), config, rules, places, allow_missing)
    documents = {"config": stored.SUMMARY, "rules": stored.RULES, "places": stored.PLACES}
    for name in forget:
        stored.save(home, tenant, documents[name], None)
    report = run.aggregate(home, tenant, scheduler, rebuild)
    for name, rows in report.rows.items():
        click.echo(f"{name:<12}{rows:>12,} rows")
    if not report.rows:
        click.echo("Every table is up to date.")
    if report.events_posted:
        click.echo(f"Events posted to the webhook: {report.events_posted:,}")
    for warning in warnings + report.warnings:
        click.echo(f"Warning: {warning}", err=True)


@click.command()
@click.argument("tenant")
@click.option("--resolution", type=click.IntRange(4, 10), default=8, show_default=True)
@click.option("--from", "first", type=_DATE, help="The first day, in the tenant's time zone.")
@click.option("--to", "last", type=_DATE, help="The last day.")
@click.option(
    "-o", "--out", type=click.File("w", atomic=True), default="-", help="A file to write."
)
def cells(
    tenant: str, resolution: int, first: dt.datetime | None, last: dt.datetime | None, out: TextIO
) -> None:
    """Write the H3 cells that a tenant's vehicles drove through, as GeoJSON."""
    from odolake_collector.aggregate.driving.geojson import cells_between, feature_collection
    from odolake_collector.home import Home

    period = first.date() if first else dt.date.min, last.date() if last else dt.date.max
    if period[0] > period[1]:
        raise click.UsageError("--from is after --to; swap them")
    home = Home.open()
    rows = cells_between(home, home.vault.tenant(tenant), resolution, *period)
    click.echo(json.dumps(feature_collection(rows)), out)


COMMANDS = [aggregate, cells]
