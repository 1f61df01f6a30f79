"""Users' SQL over one tenant's tables, and the formats that its answers come in."""

from typing import TYPE_CHECKING, Any

from odolake_wire.errors import OdolakeError

if TYPE_CHECKING:
    from odolake_collector.home import Home

__all__ = ["QueryError", "query"]


class QueryError(OdolakeError):
    """The SQL is wrong, or asks for something that a query may not do."""


def query(home: "Home", tenant: str, sql: str, scratch: str | None = None) -> Any:
    """The answer as a pyarrow RecordBatchReader, which computes batches as they are read.

    A sort or a join too large for memory spills under `scratch`, or the system's temporary folder.
    """
    # Only here, so that those who want just the formats do not load DuckDB.
    from odolake_collector.query.engine import run_query

    return run_query(home, tenant, sql, scratch)
