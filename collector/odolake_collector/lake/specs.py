"""Every table of a tenant's lake."""

from odolake_collector.aggregate.tables import DERIVED
from odolake_collector.lake.catalog import CATALOG
from odolake_collector.lake.signals import SIGNALS

TABLES = (SIGNALS, *DERIVED, CATALOG)
