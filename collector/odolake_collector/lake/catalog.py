"""`catalog`: the unit, value names and role of each signal that the lake may hold."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from odolake_collector.lake.ledger import REWRITE, new_number
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.table import Table, TableSpec
from odolake_dbc.layout import Message, Signal
from odolake_dbc.role import ROLE_UNITS, Role

CATALOG = TableSpec(
    "catalog",
    pa.schema(
        [
            ("message", pa.string()),
            ("signal", pa.string()),
            ("unit", pa.string()),
            ("role", pa.string()),
            ("value_names", pa.map_(pa.float64(), pa.string())),
            ("minimum", pa.float64()),
            ("maximum", pa.float64()),
            ("description", pa.string()),
        ]
    ),
)

Row = dict[str, Any]


def catalog_rows(signals: Iterable[tuple[Message, Signal]], roles: Sequence[Role]) -> list[Row]:
    role_of = {(r.message, r.signal): r.role for r in roles if r.role in ROLE_UNITS}
    return [
        {
            "message": message.name,
            "signal": signal.name,
            "unit": signal.unit,
            "role": role_of.get((message.name, signal.name)),
            "value_names": _value_names(signal),
            "minimum": None if signal.minimum is None else float(signal.minimum),
            "maximum": None if signal.maximum is None else float(signal.maximum),
            "description": signal.comment,
        }
        for message, signal in signals
    ]


def update_catalog(table: Table, rows: Sequence[Row], replace: bool = False) -> None:
    """One row for each message, signal and unit, so a join on the first two repeats no value
    unless two of the tenant's devices really disagree about a unit."""

    def attempt() -> None:
        snapshot = table.snapshot()
        files = snapshot.files()
        stored = {_key(row): row for file in files for row in table.open(file).read().to_pylist()}
        wanted = ({} if replace else stored) | {_key(row): row for row in rows}
        if wanted != stored:
            ordered = pa.Table.from_pylist([wanted[key] for key in sorted(wanted)], CATALOG.schema)
            snapshot.commit([table.upload(ordered)], files, {REWRITE: new_number()})

    retrying(attempt)


def _value_names(signal: Signal) -> list[tuple[float, str]] | None:
    names = {float(raw) * signal.scale + signal.offset: n for raw, n in signal.choices.items()}
    return sorted(names.items()) or None


def _key(row: Row) -> tuple[str, str, str]:
    return row["message"], row["signal"], row["unit"]
