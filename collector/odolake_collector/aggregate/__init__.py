"""Trips, cells, faults, events and visits: the tables that are a function of `signals`.

Start at `run`. It has `work` find the stale days, `reading` fetch their signals, and `driving`,
`summary` and `episodes` make the rows, which go into a `draft` of each of the `tables`.
"""
