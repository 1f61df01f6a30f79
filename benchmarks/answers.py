"""Checking that we and a peer gave the same values: count, times and sum, by signal."""

import json
import re

import duckdb

from benchmarks.programs import run
from odolake_collector.home import Home
from odolake_collector.protect import withheld

# asammdf does not name messages as we do, so signals go by their own names.
_DIGEST = (
    "SELECT signal, count(*) AS n, sum(epoch_us(time) % 1000000007)::BIGINT AS times,"
    " fsum(value) AS total FROM {} GROUP BY 1"
)
_POSITION = re.compile("latitude|longitude|altitude|bearing|heading", re.IGNORECASE)


def of_file(path):
    with duckdb.connect() as connection:
        rows = connection.execute(_DIGEST.format(f"'{path}'")).fetchall()
    return {signal: figures for signal, *figures in rows}


def check_same(ours, theirs):
    def same(a, b):
        return a and b and a[:2] == b[:2] and abs(a[2] - b[2]) <= 1e-6 * max(abs(a[2]), 1)

    names = sorted(name for name in {*ours, *theirs} if not same(ours.get(name), theirs.get(name)))
    shown = [(name, ours.get(name), theirs.get(name)) for name in names[:5]]
    assert ours and not names, f"{len(names)} signals differ from the peer's: {shown}"


def check_lake(folder, tenant, theirs):
    """The lake has each of the peer's signals, but for those that its policy drops or changes."""
    query = _DIGEST.format("signals")
    printed = run("odolake", "sql", tenant, query, "--format", "json", folder=folder).output
    ours = {signal: figures for signal, *figures in map(dict.values, json.loads(printed))}
    secret = {signal for _, signal in withheld(Home.open(folder / "home"), tenant)}
    names = [name for name in theirs if name not in secret and not _POSITION.search(name)]
    check_same(*({name: side.get(name) for name in names} for side in (ours, theirs)))
