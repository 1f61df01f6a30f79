"""`import`, `decode` and `dbc check`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from odolake_collector.cli.devices import dbc_option, report_scalings, role_option

if TYPE_CHECKING:
    from odolake_collector.convert import Summary

start_option = click.option(
    "--start", metavar="TIME", help="When the first record was made, as 2024-05-01T08:30:00Z."
)
zone_option = click.option(
    "--timezone", "zone", metavar="ZONE", help="The zone of local times, as Europe/Berlin."
)
LOG = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("import")
@click.argument("tenant_name", metavar="TENANT")
@click.argument("arguments", metavar="DEVICE PATH...", nargs=-1, required=True)
@start_option
@zone_option
@click.option(
    "--device-from-folder",
    "device_from",
    flag_value="folder",
    help="Leave out DEVICE: each folder directly under PATH is one.",
)
@click.option(
    "--device-from-column",
    "device_from",
    flag_value="column",
    help="Leave out DEVICE: a column such as vehicle_id names it.",
)
@dbc_option
@role_option
@click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024.")
@click.option("--time-column", metavar="NAME", help="The time's column; time[ms] gives its unit.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Take only these rows.")
def import_(
    tenant_name: str,
    arguments: tuple[str, ...],
    start: str | None,
    zone: str | None,
    device_from: Literal["folder", "column"] | None,
    dbcs: tuple[str, ...],
    roles: tuple[str, ...],
    day_first: bool | None,
    time_column: str | None,
    where: tuple[str, ...],
) -> None:
    """Take files, folders or s3:// prefixes into a tenant's lake.

    A file that was imported before adds nothing. With other DBCs or times, its rows are replaced.
    """
    from odolake_collector.fleet.devices import changed_scalings
    from odolake_collector.home import Home
    from odolake_collector.importers.exports import ReadOptions
    from odolake_collector.importers.run import Request, import_files
    from odolake_dbc.dbc_file import DbcFile

    device, paths = (None, arguments) if device_from else (arguments[0], arguments[1:])
    if not paths:
        raise click.UsageError("give DEVICE and then at least one PATH")
    if not all("=" in each for each in where):
        raise click.BadParameter("write it as COLUMN=VALUE", param_hint="--where")
    home = Home.open()
    tenant = home.vault.tenant(tenant_name)
    conditions = tuple((each.partition("=")[0], each.partition("=")[2]) for each in where)
    options = ReadOptions(_start_us(start, zone), zone, day_first, time_column, conditions)
    files = [DbcFile.read(option) for option in dbcs]
    request = Request(paths, device, device_from, options, files, roles)
    names = [device] if device else [each.name for each in home.vault.devices(tenant.name) if files]
    changes = (change for name in names for change in changed_scalings(home, tenant, name, files))
    report_scalings(list(dict.fromkeys(changes)) if files else [], ask=True)
    done = failed = 0
    with _progress_bar() as (advance, echo):
        for outcome in import_files(home, tenant, request, advance):
            found = f" (device {outcome.device})" if outcome.device and not device else ""
            if outcome.imported:
                done += 1
                echo(f"{outcome.location}{found}: {outcome.imported.in_words()}", False)
            else:
                failed += 1
                echo(f"Error: {outcome.location}{found}: {outcome.error}", True)
    if done + failed > 1:
        click.echo(f"{done:,} imported, {failed:,} failed")
    if failed:
        sys.exit(1)


@click.command()
@click.argument("log", type=LOG)
@dbc_option
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The Parquet file; with --wide, a folder.",
)
@click.option("--wide", is_flag=True, help="A file for each message and a column for each signal.")
@click.option("--csv", is_flag=True, help="Write CSV. So does an output that ends in .csv.")
@start_option
@zone_option
def decode(
    log: Path,
    dbcs: tuple[str, ...],
    out: Path,
    wide: bool,
    csv: bool,
    start: str | None,
    zone: str | None,
) -> None:
    """Turn one CAN log into a file of values. Needs no home, and withholds nothing."""
    from odolake_collector import convert

    with _progress_bar() as (advance, _):
        summary = convert.decode(log, dbcs, out, wide, csv, _start_us(start, zone), zone, advance)
    click.echo(f"{log}: {_decoded_in_words(summary)}", err=not out.is_file() and not out.is_dir())


@click.group()
def dbc() -> None:
    """DBC files."""


@dbc.command()
@click.argument("file", metavar="[BUS=]FILE")
@click.argument("log", type=LOG, required=False)
def check(file: str, log: Path | None) -> None:
    """Show a DBC's repairs and roles, and how much of a log it decodes."""
    from odolake_collector.reports import role_lines, suspect_lines
    from odolake_dbc.dbc_file import DbcFile
    from odolake_dbc.roles.find import find_roles
    from odolake_dbc.roles.suspects import suspects_in

    loaded = DbcFile.read(file, allow_empty=True)
    messages = loaded.database.messages
    signals = sum(len(message.signals) for message in messages)
    click.echo(f"{loaded.path}: {len(messages):,} messages, {signals:,} signals")
    suspects = {(m.name, s): kind for m in messages for s, kind in suspects_in(m, {}).items()}
    for title, lines in (
        ("Repairs", [f"  {repair}" for repair in loaded.database.repairs]),
        ("Roles", list(role_lines(find_roles([loaded.for_bus])))),
        ("Signals that the privacy policy applies to", list(suspect_lines(suspects))),
    ):
        click.echo("\n".join([f"{title}:", *lines]) if lines else f"{title}: none")
    if log:
        from odolake_collector.convert import Summary, decoded_chunks
        from odolake_dbc.logs import open_log

        opened = open_log(log, keep_relative=True)
        summary = Summary(opened.format, opened.time_note)
        for _ in decoded_chunks(opened, [loaded.for_bus], summary):
            pass
        click.echo(f"{log}: {_decoded_in_words(summary)}")


def _start_us(start: str | None, zone: str | None) -> int | None:
    from odolake_dbc.logs.times import parse_time, zone_of

    if zone:
        zone_of(zone)
    return None if start is None else parse_time(start, zone)


def _decoded_in_words(summary: "Summary") -> str:
    from odolake_collector.reports import frames_read, span, tally_lines

    first = f"{summary.format}, {frames_read(summary.tally)}, {summary.values:,} values"
    notes = [f"  {summary.time_note}"] if summary.time_note else []
    when = span(summary.first_us, summary.last_us)
    return "\n".join([first + when, *notes, *tally_lines(summary.tally)])


@contextlib.contextmanager
def _progress_bar() -> Iterator[tuple[Callable[[float], None], Callable[[str, bool], None]]]:
    """How to advance it to a share, and how to print past it. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield (lambda share: None), (lambda text, err: click.echo(text, err=err))
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, bar_format=layout, leave=False, delay=0.5) as bar:
        yield (
            lambda share: bar.update(share - bar.n),
            lambda text, err: bar.write(text, sys.stderr if err else sys.stdout),
        )


COMMANDS = [import_, decode, dbc]
