"""The cloud side: ingest, importers, vault, lake and aggregation."""
