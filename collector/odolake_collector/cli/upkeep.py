"""`upkeep`, `replay`, `vault` and `provision`."""

from pathlib import Path
from typing import IO

import click

from odolake_collector.cli.rights import from_option, to_option

_PASSPHRASE = "ODOLAKE_BACKUP_PASSPHRASE"


@click.command()
@click.argument("tenant_name", metavar="[TENANT]", required=False)
def upkeep(tenant_name: str | None) -> None:
    """Apply retention, compact and sweep now. `collect` does this by itself."""
    from odolake_collector.home import Home
    from odolake_collector.upkeep.tidy import tidy

    home = Home.open()
    for name in [tenant_name] if tenant_name else [each.name for each in home.vault.tenants()]:
        done = tidy(home, name, thorough=True)
        click.echo(f"{name}: merged {done.merged:,} files, deleted {done.deleted:,}")


@click.command()
@click.argument("tenant_name", metavar="TENANT")
@click.argument("device", required=False)
@from_option
@to_option
def replay(tenant_name: str, device: str | None, start: str | None, end: str | None) -> None:
    """Decode archived batches again with the present DBCs, and swap their rows."""
    from odolake_collector.home import Home
    from odolake_collector.ingest import replay as replaying
    from odolake_collector.periods import moment_us
    from odolake_collector.reports import tally_lines
    from odolake_wire.batch import LATEST_US

    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    first_us = moment_us(start, tenant) if start else 0
    last_us = moment_us(end, tenant) - 1 if end else LATEST_US
    done = replaying.replay(home, tenant, device, (first_us, last_us))
    if not done.batches:
        raise click.ClickException(
            f"the archive has no batches of that time; it keeps {tenant.archived_days} days, and"
            " no imported files: import those again"
        )
    swapped = f"{done.added:,} values in place of {done.removed:,}"
    click.echo("\n".join([f"{done.batches:,} batches: {swapped}", *tally_lines(done.tally)]))


@click.group()
def vault() -> None:
    """The keys and pseudonyms. Without them, every gateway needs a visit."""


@vault.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the vault to FILE, encrypted under $ODOLAKE_BACKUP_PASSPHRASE or one that is typed."""
    from odolake_collector.home import Home
    from odolake_collector.storage import open_store
    from odolake_collector.vault.backup import back_up

    content = back_up(Home.open().vault, _passphrase(twice=True))
    open_store(str(file.parent), private=True).put(file.name, content)
    click.echo(f"Wrote {file}")


@vault.command()
@click.argument("file", type=click.File("rb"))
def restore(file: IO[bytes]) -> None:
    """Fill an empty vault from a backup. Erasures made since then stay in force."""
    from odolake_collector.home import Home
    from odolake_collector.query import query
    from odolake_collector.rights.tombstones import bury_again
    from odolake_collector.vault import backup as backups

    home = Home.open()
    backups.restore(home.vault, file.read(), _passphrase(twice=False))
    for tenant in home.vault.tenants():
        bury_again(home, tenant)
        home.vault.documents(tenant.name).forget_versions()
        devices = home.vault.devices(tenant.name)
        click.echo(f"{tenant.name}: {len(devices):,} devices")
        with query(home, tenant.name, "SELECT DISTINCT vehicle FROM signals") as reader:
            stored = set(reader.read_all()["vehicle"].to_pylist())
        if newer := stored - {v.pseudonym for device in devices for v in device.vehicles}:
            click.echo(
                f"  These vehicles are newer than the backup, and now belong to no device:"
                f" {', '.join(sorted(newer))}. `odolake erase {tenant.name} --vehicle` erases one."
            )


def _passphrase(twice: bool) -> str:
    import os

    typed = os.environ.get(_PASSPHRASE)
    return typed or str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=twice))


@click.command()
@click.argument("tenant_name", metavar="TENANT")
@click.option("--bucket", metavar="NAME", help="By default, the bucket that the tenant has.")
@click.option("--template", "as_template", is_flag=True, help="Only print CloudFormation.")
def provision(tenant_name: str, bucket: str | None, as_template: bool) -> None:
    """Create a tenant's bucket, its writer and reader policies, and its Glue tables."""
    import json
    import re

    from odolake_collector.cloud import apply, template
    from odolake_collector.home import Home

    home = Home.open()
    tenant = home.vault.find_tenant(tenant_name)
    url = f"s3://{bucket.removeprefix('s3://')}" if bucket else tenant and home.lake(tenant).url
    if not url or not re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", url):
        raise click.UsageError("give --bucket NAME: 3 to 63 small letters, digits, dots and -")
    home.check_lake(url)
    database = template.database_of(tenant_name)
    for other in home.vault.tenants():
        if other.name != tenant_name and template.database_of(other.name) == database:
            raise click.ClickException(
                f"tenant {other.name} has the Glue database {database}; choose another name"
            )
    if as_template:
        click.echo(json.dumps(template.template(tenant_name, url.removeprefix("s3://")), indent=2))
        return
    if tenant and home.lake(tenant).url != url:
        raise click.ClickException(f"the lake of {tenant_name} is at {home.lake(tenant).url}")
    click.echo("\n".join(apply.provision(tenant_name, url.removeprefix("s3://"), bool(tenant))))
    if not tenant:
        click.echo(f"Next: odolake tenant add {tenant_name} --lake {url}")


COMMANDS = [upkeep, replay, vault, provision]
