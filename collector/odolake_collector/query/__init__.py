"""Users' SQL over one tenant's tables, and the formats that its answers come in."""

from odolake_collector.query.engine import QueryError, query

__all__ = ["QueryError", "query"]
