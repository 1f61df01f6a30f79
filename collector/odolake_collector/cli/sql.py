"""`odolake sql`."""

import sys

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

    Times are UTC. SHOW TABLES lists the tables, and DESCRIBE TABLE the columns of one. A QUERY
    of - is read from standard input.
    """
    from odolake_collector.home import Home
    from odolake_collector.query import query
    from odolake_collector.query.formats import csv_chunks, json_chunks
    from odolake_collector.query.terminal import table_chunks

    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    chunks = {"table": table_chunks, "csv": csv_chunks, "json": json_chunks}[format_name]
    with query(Home.open(), tenant, text) as reader:
        for chunk in chunks(reader):
            click.echo(chunk, nl=False)


COMMANDS = [sql]
