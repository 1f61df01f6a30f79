"""`device`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from odolake_collector.home import Home
    from odolake_collector.vault import Device, Tenant

dbc_option = click.option(
    "--dbc",
    "dbcs",
    multiple=True,
    metavar="[BUS=]FILE",
    help="A DBC, for one bus or for all. OBD-II and J1939's FMS set need none.",
)
role_option = click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ROLE=MESSAGE.SIGNAL",
    help="What a signal means, such as speed, latitude, odometer, identity or plain.",
)


@click.group()
def device() -> None:
    """Gateways and loggers."""


@device.command("add")
@click.argument("tenant_name", metavar="TENANT")
@click.argument("name", metavar="DEVICE")
@dbc_option
@role_option
@click.option("--can", multiple=True, metavar="IFACE", help="A SocketCAN interface to listen on.")
@click.option("--obd", metavar="auto|URL|IFACE", help="An ELM327, or a CAN interface, to poll.")
@click.option("--gnss", metavar="auto|URL", help="gpsd, or an NMEA receiver.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Where to write agent.toml."
)
@click.option("--yes", is_flag=True, help="Do not ask when a new DBC changes a unit or a scale.")
def add(
    tenant_name: str,
    name: str,
    dbcs: tuple[str, ...],
    roles: tuple[str, ...],
    can: tuple[str, ...],
    obd: str | None,
    gnss: str | None,
    out: Path | None,
    yes: bool,
) -> None:
    """Add a device, or change one.

    A device that exists keeps its key and its pseudonym. A DBC replaces those that it had for
    the same bus or under the same file name, and roles join those that it had.
    """
    from odolake_collector.fleet.devices import changed_scalings, set_device
    from odolake_collector.fleet.gateway import CONFIG_NAME, Sources, check_folder, write_folder
    from odolake_collector.home import Home
    from odolake_dbc.dbc_file import DbcFile

    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    existed = home.vault.find_device(tenant.name, name) is not None
    if out is None and (can or obd or gnss):
        out = home.folder / "gateways" / tenant.name / name
    if out:
        check_folder(out, tenant.name, name)
    files = [DbcFile.read(option) for option in dbcs]
    for file in files:
        if file.database.repairs:
            count = len(file.database.repairs)
            click.echo(f"{file.path}: {count} repairs; `odolake dbc check` lists them")
    report_scalings(changed_scalings(home, tenant, name, files), ask=not yes)
    added = set_device(home, tenant, name, files, roles)
    click.echo(f"{'Kept' if existed else 'Added'} device {name} of tenant {tenant.name}")
    show_meanings(home, tenant, added)
    if out:
        write_folder(home, tenant, added, Sources(can, obd, gnss), out)
        click.echo(
            f"Copy {out} to the gateway and run: odolake-agent run --config {out / CONFIG_NAME}"
        )
        warn_of_loopback(home)


def warn_of_loopback(home: "Home") -> None:
    if home.vehicle_broker.loopback:
        click.echo(
            f"The broker, {home.vehicle_broker.url}, is on loopback: no vehicle can reach it,"
            " only an agent on this machine. For a vehicle, run `odolake broker init HOST` or"
            " `odolake init --broker mqtts://HOST:8883`, and then this command again."
        )


def report_scalings(changes: list[str], ask: bool = False) -> None:
    if changes:
        click.echo("From now on these signals mean something else:")
        click.echo("\n".join(f"  {change}" for change in changes))
        click.echo("Stored values stay as they are until you replay or import them again.")
        if ask and sys.stdin.isatty():
            click.confirm("Go on?", abort=True)


def show_meanings(home: "Home", tenant: "Tenant", of: "Device") -> None:
    from odolake_collector.protect import guard_of
    from odolake_collector.reports import role_lines, suspect_lines
    from odolake_dbc.roles.known import DERIVED_SPEED, KNOWN

    if of.dbcs:
        uses = (f"{use.bus}={use.name}" if use.bus else use.name for use in of.dbcs)
        click.echo(f"DBCs: {', '.join(uses)}")
    own = [role for role in of.roles if role not in (*KNOWN, DERIVED_SPEED)]
    click.echo(f"Roles: those of OBD-II, J1939 and GNSS{', and' if own else ''}")
    for line in role_lines(own):
        click.echo(line)
    if withheld := guard_of(home.vault, tenant, of).withheld():
        click.echo("Withheld from the lake; to store one, give it --role plain=MESSAGE.SIGNAL:")
        click.echo("\n".join(suspect_lines(withheld)))


COMMANDS = [device]
