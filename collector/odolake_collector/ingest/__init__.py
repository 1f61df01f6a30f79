"""From sealed batches to committed rows."""
