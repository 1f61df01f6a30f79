"""`odolake sql`."""

import json
import sys
from typing import Any

import click


@click.command()
@click.argument("tenant")
@click.argument("text", metavar="QUERY")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
    help="csv and json keep full precision; json is an array of objects.",
)
def sql(tenant: str, text: str, format_name: str) -> None:
    """Run a query, in DuckDB's SQL, over a tenant's tables.

    Times are UTC. SHOW TABLES lists the tables, and DESCRIBE trips the columns of one. A QUERY
    of - is read from standard input.
    """
    from odolake_collector.home import Home
    from odolake_collector.query.engine import run_query
    from odolake_collector.query.scratch import scratch_until_stopped

    if text == "-":
        text = _decoded(sys.stdin.buffer.read())
    with (
        scratch_until_stopped() as scratch,
        run_query(Home.open(), tenant, text, scratch) as reader,
    ):
        print_rows(reader, format_name)


def _decoded(content: bytes) -> str:
    """A letter that is guessed wrong would make a filter match nothing, with no error."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise click.ClickException("the query is not Unicode text; save it as UTF-8") from error


def print_rows(reader: Any, format_name: str) -> None:
    from odolake_collector.query.formats import csv_chunks, json_chunks
    from odolake_collector.query.terminal import table_chunks

    chunks = {"table": table_chunks, "csv": csv_chunks, "json": json_chunks}[format_name]
    for chunk in chunks(reader):
        click.echo(chunk, nl=False)


COMMANDS = [sql]
