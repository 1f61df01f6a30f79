"""Thousands of vehicles in one process, to put a collector under load."""
