"""`odolake-agent run`."""

import logging
from pathlib import Path

import click

from odolake_agent.process import lean_imports, log_to_stderr
from odolake_wire.commands import stop_on_signals

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

config_option = click.option(
    "--config",
    "config_path",
    type=_FILE,
    required=True,
    help="The agent.toml that `odolake device add` wrote.",
)


@click.command()
@config_option
@click.option(
    "--replay",
    "logs",
    type=_FILE,
    multiple=True,
    help="Send this CAN log in place of the sources, and exit once it is acknowledged.",
)
@click.option("--start", metavar="TIME", help="When a replayed log with relative times began.")
@click.option("--timezone", "zone", metavar="ZONE", help="The zone of a log's local times.")
@click.option(
    "--patience",
    "patience_s",
    type=click.FloatRange(0, min_open=True),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="Give up a replay after this long without an acknowledgement.",
)
def run(
    config_path: Path,
    logs: tuple[Path, ...],
    start: str | None,
    zone: str | None,
    patience_s: float,
) -> None:
    """Record the vehicle and send it to the collector, until SIGTERM."""
    if not logs and (start or zone):
        raise click.UsageError("--start and --timezone apply only with --replay")
    if start and len(logs) > 1:
        raise click.UsageError("--start dates one log; replay the logs one at a time")
    stop = stop_on_signals()
    log_to_stderr(logging.WARNING if logs else logging.INFO)
    with lean_imports():
        from odolake_wire.agent_config import AgentConfig
        from odolake_wire.settings import load_settings

        config = load_settings(config_path, AgentConfig)
        if not logs:
            from odolake_agent.lean import lean_for_life, without_plugins

            drivers = {d for each in (*config.can, config.obd) if each and (d := each.interface)}
            lean_for_life(drivers)
            if drivers == {"socketcan"}:
                without_plugins()
            from odolake_agent.live import run_live, sources_of

            return run_live(config, config_path.parent, sources_of(config), stop)

        from odolake_agent.replay import Recording, replay
        from odolake_dbc.logs import content_id, open_log
        from odolake_dbc.logs.times import parse_time

        start_us = parse_time(start, zone) if start else None
        recordings = [
            Recording(str(log), content_id(log), open_log(log, start_us, zone).chunks())
            for log in logs
        ]
        done = replay(config, config_path.parent, recordings, stop, patience_s)
    return click.echo(f"{done.frames:,} frames in {done.batches:,} batches, all acknowledged")


COMMANDS = [run]
