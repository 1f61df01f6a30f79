"""The work that runs beside ingest: aggregation, compaction, retention and the sweep."""
