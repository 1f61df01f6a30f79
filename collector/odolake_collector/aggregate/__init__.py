"""Trips, cells, faults, events and visits: the tables that are a function of `signals`."""
