"""`collect` and `status`."""

import click


@click.command()
@click.option(
    "--replica",
    metavar="N/OF",
    default="1/1",
    show_default=True,
    help="Take the Nth of OF shares of the 64 shards.",
)
@click.option("--upkeep/--no-upkeep", default=True, help="Aggregate and tidy beside ingest.")
def collect(replica: str, upkeep: bool) -> None:
    """Store what the vehicles send, until SIGTERM."""
    import re
    import signal
    import threading

    from odolake_collector.logs import start_logging
    from odolake_wire.topics import SHARDS

    match = re.fullmatch(r"(\d+)/(\d+)", replica)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= SHARDS:
        raise click.BadParameter(
            f"write it as 2/3, with up to {SHARDS} shares", param_hint="--replica"
        )
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    from odolake_collector.home import Home
    from odolake_collector.ingest import service

    start_logging()
    service.collect(Home.open(), range(int(match[1]) - 1, SHARDS, int(match[2])), upkeep, stop)


@click.command()
@click.argument("tenant_name", metavar="[TENANT]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one object, by tenant.")
def status(tenant_name: str | None, as_json: bool) -> None:
    """Show what the collectors stored and refused, and the ids that no DBC knows."""
    import msgspec

    from odolake_collector.home import Home
    from odolake_collector.ingest.status import read_status
    from odolake_collector.reports import counted

    vault = Home.open().vault
    tenants = [vault.tenant(tenant_name)] if tenant_name else vault.tenants()
    stores = {tenant.name: vault.documents(tenant.name) for tenant in tenants}
    if not tenant_name:
        stores["(no such tenant)"] = vault.store
    found = {name: msgspec.structs.asdict(read_status(store)) for name, store in stores.items()}
    for counts in found.values():
        del counts["contacts"]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    for name, counts in found.items():
        if any(counts.values()) or not name.startswith("("):
            click.echo(name if any(counts.values()) else f"{name}: nothing received yet")
        for kind, of_kind in counts.items():
            if of_kind:
                click.echo(f"  {kind.replace('_', ' ')}: {counted(of_kind, None)}")


COMMANDS = [collect, status]
