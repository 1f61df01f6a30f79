"""`erase`, `export` and `audit`."""

import json
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

if TYPE_CHECKING:
    from odolake_collector.home import Home
    from odolake_collector.rights.request import Request
    from odolake_collector.vault import Tenant

_FORMATS = ("parquet", "csv", "json")

from_option = click.option(
    "--from", "start", metavar="TIME", help="In the tenant's zone, unless it has an offset."
)
to_option = click.option("--to", "end", metavar="TIME", help="The first time that is not meant.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


@click.command()
@click.argument("tenant_name", metavar="TENANT")
@click.argument("device", required=False)
@click.option("--vehicle", metavar="PSEUDONYM", help="One of the device's vehicles.")
@click.option("--trip", metavar="ID", help="One trip.")
@from_option
@to_option
@click.option(
    "--requests",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="In place of DEVICE: JSON Lines, or - for stdin.",
)
@yes_option
def erase(tenant_name: str, requests: IO[str] | None, yes: bool, **asked: str | None) -> None:
    """Erase all of a device's data, or one vehicle, trip or period, from everywhere.

    With neither DEVICE nor --requests, it only finishes erasures that were cut short.
    """
    from odolake_collector.home import Home
    from odolake_collector.rights.request import Request

    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    given = {{"start": "from", "end": "to"}.get(k, k): v for k, v in asked.items() if v is not None}
    if requests is None:
        wanted = [Request.parse(given, "odolake erase")] if given else []
        _erase(home, tenant, wanted, yes)
    elif given:
        raise click.UsageError("with --requests, the requests name the devices")
    else:
        _erase_stream(home, tenant, requests, yes)


def _erase_stream(home: "Home", tenant: "Tenant", lines: IO[str], yes: bool) -> None:
    """A file's requests are carried out together; a pipe's, each as it comes."""
    from odolake_collector.audit import entries
    from odolake_collector.rights.request import Request, plan
    from odolake_wire.errors import OdolakeError

    piped, waiting, failed = not lines.seekable(), [], False
    if piped and not yes:
        raise click.UsageError("requests from a pipe need --yes")
    done = {entry.get("request") for entry in entries(home, tenant.name)}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                request = Request.parse(json.loads(line), "the request")
                if request.id is None or request.digest(tenant) not in done:
                    plan(home, tenant, request)
                    done.add(request.digest(tenant))
                    waiting.append(request)
        except (OdolakeError, ValueError) as error:
            click.echo(f"Error: {lines.name}, line {number}: {error}", err=True)
            failed = True
        if piped and waiting:
            _erase(home, tenant, [waiting.pop()], yes)
    _erase(home, tenant, waiting, yes)
    if failed:
        sys.exit(1)


def _erase(home: "Home", tenant: "Tenant", requests: "list[Request]", yes: bool) -> None:
    from odolake_collector.reports import moment
    from odolake_collector.rights import erase as erasing
    from odolake_collector.rights.extent import Extent
    from odolake_collector.rights.request import plan

    # First, or asking again for one that was cut short would find its pseudonym or trip gone.
    receipts = erasing.finish_erasures(home, tenant.name)
    for receipt in receipts:
        click.echo(f"Finished an earlier erasure. Receipt: {json.dumps(receipt)}")
    erasures = [plan(home, tenant, request) for request in requests]
    for erasure, going in zip(erasures, Extent(home, tenant, erasures).previews(), strict=True):
        what = f"{moment(erasure.from_us)} to {moment(erasure.to_us)} UTC"
        if erasure.scope == "vehicle":
            what = f"{len(erasure.pseudonyms)} of its vehicles, with pseudonym, VIN and archive key"
        amount = f"{going.values:,} values and {going.trips:,} trips"
        click.echo(f"{erasure.device or 'no device'}: {what}: {amount}")
    if erasures:
        click.echo("They go from every table and the archive. The tenant's stored exports go too.")
        if not yes:
            click.confirm("This cannot be undone. Erase?", abort=True)
        for receipt in erasing.erase(home, tenant, erasures):
            click.echo(f"Erased. Receipt: {json.dumps(receipt)}")


@click.command()
@click.argument("tenant_name", metavar="TENANT")
@click.option("--table", help="One table. Without it, all that hold the vehicle's data.")
@click.option("--device", "device_name", help="Only this device's vehicles.")
@click.option("--vehicle", metavar="PSEUDONYM", help="Only this vehicle.")
@from_option
@to_option
@click.option(
    "--format",
    "kind",
    type=click.Choice(_FORMATS),
    help="By default as the output's name ends, else parquet.",
)
@click.option("--wide", is_flag=True, help="Give `signals` a column for each signal.")
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    help="A file for --table, else a folder. Without it: the tenant's lake, for 7 days.",
)
def export(
    tenant_name: str,
    table: str | None,
    device_name: str | None,
    vehicle: str | None,
    start: str | None,
    end: str | None,
    kind: str | None,
    wide: bool,
    out: Path | None,
) -> None:
    """Export one vehicle's data, or a table."""
    from odolake_collector.home import Home
    from odolake_collector.periods import moment_us
    from odolake_collector.rights import export as exporting
    from odolake_collector.rights.erase import finish_erasures

    kind = kind or _format_of(out, is_file=table is not None)
    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    finish_erasures(home, tenant.name)
    device = home.vault.device(tenant.name, device_name) if device_name else None
    if vehicle and device_name not in (None, home.vault.device_of(tenant.name, vehicle).name):
        raise click.UsageError(f"{vehicle} is no vehicle of {device_name}")
    vehicles = [vehicle] if vehicle else [v.pseudonym for v in device.vehicles] if device else []
    period = (moment_us(time, tenant) if time else None for time in (start, end))
    selection = exporting.Selection(table, device, vehicles, next(period), next(period), wide)
    click.echo(f"Exported to {exporting.export(home, tenant, selection, kind, out)}", err=bool(out))


def _format_of(out: Path | None, is_file: bool) -> str:
    ending = out.suffix.lower().lstrip(".") if out else ""
    if is_file and ending not in ("", *_FORMATS):
        raise click.UsageError(f"export writes no .{ending}; use one of: {', '.join(_FORMATS)}")
    return ending if ending in _FORMATS else "parquet"


@click.command()
@click.argument("tenant_name", metavar="TENANT")
@click.option("--device", help="Only the entries about this device.")
def audit(tenant_name: str, device: str | None) -> None:
    """Print the log of erasures, exports, policy changes and look-ups, as JSON Lines."""
    from odolake_collector.audit import entries
    from odolake_collector.home import Home

    home = Home.open()
    wanted = device and home.vault.tenant(tenant_name).hash("device", device)
    found = entries(home, tenant_name)
    if not found:
        home.vault.tenant(tenant_name)
    for entry in found:
        if wanted in (None, entry.get("device")):
            click.echo(json.dumps(entry))


COMMANDS = [erase, export, audit]
