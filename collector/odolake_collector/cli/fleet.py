"""The other `device` commands: many at once, and what happens to one over its life."""

from pathlib import Path

import click

from odolake_collector.cli.devices import device, report_scalings, show_meanings, warn_of_loopback

tenant_argument = click.argument("tenant_name", metavar="TENANT")
device_argument = click.argument("name", metavar="DEVICE")
FOLDER = click.Path(file_okay=False, path_type=Path)


@device.command("add-many")
@tenant_argument
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", type=FOLDER, required=True, help="Gets a folder for each device.")
def add_many(tenant_name: str, file: Path, out: Path) -> None:
    """Add the devices of a CSV file with the columns device, dbc, role, can, obd and gnss."""
    from odolake_collector.fleet.bulk import add_devices, read_rows
    from odolake_collector.fleet.devices import changed_scalings
    from odolake_collector.home import Home

    home, rows = Home.open(), read_rows(file)
    tenant = home.vault.tenant(tenant_name)
    changes = (c for row in rows for c in changed_scalings(home, tenant, row.device, row.dbcs))
    report_scalings(list(dict.fromkeys(changes)), ask=True)
    for first, *others in add_devices(home, tenant, rows, out):
        click.echo(f"{first.name} and {len(others):,} like it:" if others else f"{first.name}:")
        show_meanings(home, tenant, first)
    click.echo(f"{len(rows):,} devices; their folders are in {out}")
    warn_of_loopback(home)


@device.command("list")
@tenant_argument
@click.option("--pseudonyms", is_flag=True, help="Show them too. The audit log records it.")
@click.option("--format", "kind", type=click.Choice(["table", "csv", "json"]), default="table")
def list_devices(tenant_name: str, pseudonyms: bool, kind: str) -> None:
    """List devices with their last contact, versions, backlog and frame accounting."""
    import dataclasses

    import pyarrow as pa

    from odolake_collector.audit import record
    from odolake_collector.cli.sql import print_rows
    from odolake_collector.fleet.overview import device_rows
    from odolake_collector.home import Home
    from odolake_collector.lake.table import TIME

    home = Home.open()
    rows = [dataclasses.asdict(row) for row in device_rows(home, tenant_name)]
    if pseudonyms:
        record(home, tenant_name, "looked up", devices=len(rows))
        devices = home.vault.devices(tenant_name)
        owned = {d.name: " ".join(vehicle.pseudonym for vehicle in d.vehicles) for d in devices}
        rows = [row | {"vehicles": owned.get(row["device"])} for row in rows]
    rows = [r | {"last_contact": r["last_contact_s"] and r["last_contact_s"] * 10**6} for r in rows]
    counts: tuple[str, ...]
    counts = ("backlog", "bytes_received", "frames_seen", "frames_stored", "frames_filtered")
    counts += ("frames_lost", "frames_pending", "profile", "profile_pushed")
    columns = [("device", pa.string()), ("revoked", pa.bool_()), ("last_contact", TIME)]
    columns += [(name, pa.int64()) for name in counts]
    texts = ["profile_error", "agent_version", *["vehicles"] * pseudonyms]
    columns += [(name, pa.string()) for name in texts]
    print_rows(pa.Table.from_pylist(rows, pa.schema(columns)).to_reader(), kind)


@device.command()
@tenant_argument
@click.argument("pseudonym")
def whose(tenant_name: str, pseudonym: str) -> None:
    """Name the device behind a pseudonym. The audit log records it."""
    from odolake_collector.audit import record
    from odolake_collector.home import Home

    home = Home.open()
    tenant, found = home.vault.tenant(tenant_name), home.vault.device_of(tenant_name, pseudonym)
    record(home, tenant_name, "looked up", device=tenant.hash("device", found.name))
    click.echo(found.name)


@device.command()
@tenant_argument
@device_argument
def revoke(tenant_name: str, name: str) -> None:
    """Store nothing more from a device. Its data stays; `rotate` lets it back in."""
    from odolake_collector.fleet import lifecycle
    from odolake_collector.home import Home

    home = Home.open()
    lifecycle.revoke(home, home.vault.tenant(tenant_name), name)
    click.echo(f"Revoked {name}")


@device.command()
@tenant_argument
@device_argument
@click.option("--out", type=FOLDER, required=True, help="The device's folder.")
@click.option("--now", is_flag=True, help="End the old key at once, not when the new one is heard.")
def rotate(tenant_name: str, name: str, out: Path, now: bool) -> None:
    """Give a device a new key. What it has spooled is sent under that one."""
    from odolake_collector.fleet import gateway, lifecycle
    from odolake_collector.home import Home

    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    earlier = gateway.check_folder(out, tenant.name, name)
    rotated = lifecycle.rotate_key(home, tenant, name, now)
    gateway.write_folder(home, tenant, rotated, gateway.Sources(), out)
    step = "Copy it to the gateway" if earlier else "Copy its `key` and `key_id` into the gateway's"
    click.echo(f"Wrote {out / gateway.CONFIG_NAME}. {step}, and restart the agent.")
    if home.authority:
        click.echo(f"Copy {out / gateway.CERTIFICATE_NAME} too: the old one ends with the old key.")


@device.command()
@tenant_argument
@device_argument
@click.option("--at", metavar="TIME", help="When the new owner took over; by default, now.")
def transfer(tenant_name: str, name: str, at: str | None) -> None:
    """Give a device's vehicle to a new owner, under a new pseudonym."""
    import time

    from odolake_collector.fleet import lifecycle
    from odolake_collector.home import Home
    from odolake_collector.periods import moment_us
    from odolake_collector.reports import moment

    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    at_us = moment_us(at, tenant) if at else time.time_ns() // 1000
    lifecycle.transfer(home, tenant, name, at_us)
    click.echo(f"From {moment(at_us)} UTC on, {name} has a new pseudonym")
