"""`collect`, `health` and `status`."""

from functools import partial

import click

from odolake_wire.commands import stop_on_signals

_monitor_option = partial(
    click.option, "--monitor", metavar="[HOST:]PORT", envvar="ODOLAKE_MONITOR", show_envvar=True
)


@click.command(context_settings={"auto_envvar_prefix": "ODOLAKE"})
@click.option(
    "--replica",
    metavar="N/OF",
    default="1/1",
    show_default=True,
    show_envvar=True,
    help="Take the Nth of OF shares of the 64 shards.",
)
@click.option(
    "--connections",
    type=click.IntRange(1, 64),
    default=1,
    show_default=True,
    show_envvar=True,
    help="Spread the shards over this many, for a broker that limits each.",
)
@click.option(
    "--upkeep/--no-upkeep", default=True, show_envvar=True, help="Aggregate and tidy beside ingest."
)
@_monitor_option(help="Serve /metrics, /healthz and /readyz; HOST is 127.0.0.1 unless given.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_envvar=True,
    help="Lines of text, or an object a line.",
)
def collect(
    replica: str, connections: int, upkeep: bool, monitor: str | None, log_format: str
) -> None:
    """Store what the vehicles send, until SIGTERM."""
    import os
    import re

    from odolake_collector.logs import FORMAT_VARIABLE, start_logging
    from odolake_collector.monitoring.endpoints import Listener, serving
    from odolake_wire.topics import SHARDS

    match = re.fullmatch(r"(\d+)/(\d+)", replica)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= SHARDS:
        raise click.BadParameter(
            f"write it as 2/3, with up to {SHARDS} shares", param_hint="--replica"
        )
    shards = range(int(match[1]) - 1, SHARDS, int(match[2]))
    listener = Listener.parse(monitor) if monitor else None
    stop = stop_on_signals()

    from odolake_collector.home import Home
    from odolake_collector.ingest.service import Service

    os.environ[FORMAT_VARIABLE] = log_format
    start_logging()
    if listener is None:
        Service(Home.open(), shards, connections, stop).run(upkeep)
        return

    from odolake_collector.monitoring.metrics import Metrics

    metrics = Metrics()
    service = Service(Home.open(), shards, connections, stop, metrics)
    with serving(listener, metrics.pages(service)):
        service.run(upkeep)


@click.command()
@_monitor_option(required=True, help="As given to `collect`.")
@click.option("--ready", is_flag=True, help="Ask also whether it has its broker and its vault.")
def health(monitor: str, ready: bool) -> None:
    """Exit 0 if the collector on this machine is healthy."""
    from odolake_collector.monitoring.endpoints import HEALTH, READINESS, Listener, fetch

    code, text = fetch(Listener.parse(monitor), READINESS if ready else HEALTH)
    if code != 200:
        raise click.ClickException(text)
    click.echo(text)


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
            click.echo(name if any(counts.values()) else f"{name}: nothing from a gateway yet")
        for kind, of_kind in counts.items():
            if of_kind:
                click.echo(f"  {kind.replace('_', ' ')}: {counted(of_kind, None)}")


COMMANDS = [collect, health, status]
