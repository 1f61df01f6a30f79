"""Which tables a query scans, and which of their files can hold a row that it wants.

DuckDB plans the query over empty tables. By then it has folded constants and pushed each filter
down to its scan, through subqueries, CTEs and joins. A filter that is not understood here rules
nothing out, and DuckDB applies every filter again to the rows, so pruning only saves work.
"""

import datetime as dt
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from odolake_collector.lake.table import DataFile, TableSpec

Node = dict[str, Any]

# The rest are off, since some would see that the tables are empty and drop their scans.
_OPTIMIZERS = (
    "expression_rewriter",
    "filter_pullup",
    "filter_pushdown",
    "cte_filter_pusher",
    "cte_inlining",
)
_POSSIBLE: dict[str, Callable[[int, int, int], bool]] = {
    "COMPARE_EQUAL": lambda low, high, value: low <= value <= high,
    "COMPARE_LESSTHAN": lambda low, high, value: low < value,
    "COMPARE_LESSTHANOREQUALTO": lambda low, high, value: low <= value,
    "COMPARE_GREATERTHAN": lambda low, high, value: high > value,
    "COMPARE_GREATERTHANOREQUALTO": lambda low, high, value: high >= value,
}
_EPOCH_DAY = dt.date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Scan:
    table: str
    filters: dict[str, Node]  # by column

    def needs(self, spec: TableSpec, file: DataFile) -> bool:
        if file.date and "date" in self.filters:
            day = file.date.toordinal() - _EPOCH_DAY
            if not _possible(self.filters["date"], "DATE", day, day):
                return False
        if file.first_us is None or file.last_us is None or spec.time_column not in self.filters:
            return True
        on_time = self.filters[spec.time_column]
        return _possible(on_time, "TIMESTAMP WITH TIME ZONE", file.first_us, file.last_us)


def find_scans(connection: Any, sql: str) -> list[Scan] | None:
    """None if DuckDB cannot show a plan, as for a PIVOT whose columns depend on the data."""
    known = connection.execute("SELECT name FROM duckdb_optimizers()").fetchall()
    unwanted = ",".join(name for (name,) in known if name not in _OPTIMIZERS)
    connection.execute(f"SET disabled_optimizers = '{unwanted}'")
    planning = "SELECT json_serialize_plan($1, optimize := true)"
    text = connection.execute(planning, [sql]).fetchall()[0][0]  # empty for a BIT constant
    connection.execute("RESET disabled_optimizers")
    plan = json.loads(text) if text else None
    return None if not plan or plan["error"] else list(_scans(plan["plans"]))


def _scans(node: Any) -> Iterator[Scan]:
    match node:
        case {"type": "LOGICAL_GET", "function_data": {"table": table}}:
            yield Scan(table, _filters(node))
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _scans(child)


def _filters(scan: Node) -> dict[str, Node]:
    if not scan.get("table_filters_by_projection"):
        return {}
    columns = dict(enumerate(scan["names"]))
    projected = [columns.get(column["index"], "") for column in scan["column_indexes"]]
    filters = scan["table_filters"].get("filters", ())
    return {projected[each["key"]]: each["value"] for each in filters}


def _possible(test: Node, type_name: str, low: int, high: int) -> bool:
    """Whether some value from `low` to `high` may pass."""

    def compared(how: str, constant: Node) -> bool:
        value = constant.get("value")
        if how not in _POSSIBLE or constant["type"]["id"] != type_name or type(value) is not int:
            return True
        return _POSSIBLE[how](low, high, value)

    match test["filter_type"].removeprefix("LEGACY_"):
        case "CONSTANT_COMPARISON":
            return compared(test["comparison_type"], test["constant"])
        case "IN_FILTER":
            return any(compared("COMPARE_EQUAL", constant) for constant in test["values"])
        case "CONJUNCTION_AND":
            return all(_possible(each, type_name, low, high) for each in test["child_filters"])
        case "CONJUNCTION_OR":
            return any(_possible(each, type_name, low, high) for each in test["child_filters"])
        case "OPTIONAL_FILTER" if test.get("child_filter"):
            return _possible(test["child_filter"], type_name, low, high)
    return True
