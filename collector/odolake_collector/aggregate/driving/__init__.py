"""`trips`, `daily`, `track`, `passages` and `cells`."""
