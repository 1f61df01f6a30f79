"""What a tenant's lake holds."""

from odolake_collector.aggregate.tables import DERIVED
from odolake_collector.lake.catalog import CATALOG
from odolake_collector.lake.signals import SIGNALS

TABLES = (SIGNALS, *DERIVED, CATALOG)
EXPORTS = "exports"
TOMBSTONES = "_tombstones"
FOLDERS = (*(spec.name for spec in TABLES), EXPORTS, TOMBSTONES)  # all that is ours in a lake
