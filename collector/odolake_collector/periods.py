"""The ends of a period, as users write them."""

from odolake_collector.vault import Tenant
from odolake_dbc.logs.times import parse_time
from odolake_wire.batch import LATEST_US


def moment_us(text: str, tenant: Tenant) -> int:
    """In the tenant's zone unless it says otherwise. A far date stands for the end of time."""
    return min(max(parse_time(text, tenant.timezone), 0), LATEST_US + 1)
