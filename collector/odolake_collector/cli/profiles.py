"""`odolake profile`."""

from pathlib import Path

import click


@click.group()
def profile() -> None:
    """Choose from afar what gateways read and keep."""


@profile.command()
@click.argument("tenant_name", metavar="TENANT")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("devices", metavar="[DEVICE]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every device that the tenant has now.")
def push(tenant_name: str, file: Path, devices: tuple[str, ...], everyone: bool) -> None:
    """Send a profile to devices, named or matched as in 'van-*'. An empty one keeps everything."""
    if everyone == bool(devices):
        raise click.UsageError("name the devices, or give --all")
    from odolake_collector.home import Home
    from odolake_collector.profiles import push as pushing
    from odolake_wire.profile import Profile
    from odolake_wire.settings import load_settings

    home, chosen = Home.open(), load_settings(file, Profile)
    tenant = home.vault.tenant(tenant_name)
    version, given = pushing.push(home, tenant, devices or ["*"], chosen, file.name)
    whom = given[0] if len(given) == 1 else f"{len(given):,} devices"
    click.echo(
        f"Profile {version} goes to {whom} at the next contact;"
        f" `odolake device list {tenant_name}` shows who has it."
    )


@profile.command()
@click.argument("tenant_name", metavar="TENANT")
@click.argument("name", metavar="DEVICE")
def show(tenant_name: str, name: str) -> None:
    """Print the profile last pushed to a device, in the form that `push` takes."""
    import msgspec

    from odolake_collector.home import Home
    from odolake_wire.profile import Resolved

    pushed = Home.open().vault.device(tenant_name, name).profile
    if pushed is None:
        return click.echo("# No profile: everything is kept.")
    resolved = msgspec.msgpack.decode(pushed.content, type=Resolved)
    click.echo(f"# Version {pushed.version}, from {pushed.name!r}")
    return click.echo(msgspec.toml.encode(resolved.profile).decode(), nl=False)


COMMANDS = [profile]
