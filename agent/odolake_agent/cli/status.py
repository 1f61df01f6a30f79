"""`odolake-agent status` and `odolake-agent retry`."""

import json
from pathlib import Path

import click

from odolake_agent.cli.run import config_option
from odolake_agent.process import lean_imports


def _spool_path(config_path: Path) -> Path:
    from odolake_agent.spool.place import spool_path
    from odolake_wire.agent_config import AgentConfig
    from odolake_wire.settings import load_settings

    return spool_path(load_settings(config_path, AgentConfig), config_path.parent)


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(config_path: Path, as_json: bool) -> None:
    """Show the link, the clock, the sources, the spool and the counters."""
    with lean_imports():
        from odolake_agent.status import describe, read_status

        found = read_status(_spool_path(config_path))
    click.echo(json.dumps(found) if as_json else describe(found))


@click.command()
@config_option
def retry(config_path: Path) -> None:
    """Queue again the batches that the collector refused."""
    with lean_imports():
        from odolake_agent.status import retry_refused

        click.echo(f"{retry_refused(_spool_path(config_path)):,} batches will be sent again")


COMMANDS = [status, retry]
