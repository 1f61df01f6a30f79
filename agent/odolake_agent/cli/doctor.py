"""`odolake-agent doctor`."""

import logging
from pathlib import Path

import click

from odolake_agent.process import lean_imports


@click.command()
@click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="An agent.toml, if not the installed service's.",
)
@click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0, 3600, min_open=True),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for frames, a fix and the collector.",
)
@click.option("--json", "as_json", is_flag=True, help="Print an array of findings.")
def doctor(config_path: Path | None, wait_s: float, as_json: bool) -> None:
    """Check adapter, bus, GNSS, clock, disk, broker and key. Exits 1 if any fails."""
    logging.getLogger().addHandler(logging.NullHandler())  # drivers' complaints come as findings
    with lean_imports():
        import msgspec

        from odolake_agent.doctor.examine import examine
        from odolake_agent.doctor.finding import Result, describe
        from odolake_agent.spool.place import SERVICE_FOLDER
        from odolake_wire.agent_config import AgentConfig
        from odolake_wire.settings import load_settings

        if not config_path and not SERVICE_FOLDER.exists():
            raise click.ClickException("the service is not installed; give --config DIR/agent.toml")
        path = config_path or SERVICE_FOLDER / "agent.toml"
        try:
            config = load_settings(path, AgentConfig)
        except PermissionError:
            raise click.ClickException(f"{path} is private; run this with sudo") from None
        findings = examine(config, path.parent, wait_s)
    click.echo(msgspec.json.encode(findings).decode() if as_json else describe(findings))
    if any(finding.result == Result.FAIL for finding in findings):
        raise SystemExit(1)


COMMANDS = [doctor]
