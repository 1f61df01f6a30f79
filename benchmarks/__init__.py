"""Comparisons with peers, each measured side by side in one run."""
