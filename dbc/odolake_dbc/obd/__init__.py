"""OBD-II and UDS replies: the PID table, trouble codes, and values that makers add."""
