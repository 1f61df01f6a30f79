"""Pauses that grow, with jitter so that a fleet does not come back all at once."""

import random


def pause_s(failures: int, first_s: float, longest_s: float) -> float:
    """The pause after `failures` earlier ones in a row."""
    return min(first_s * 1.6 ** min(failures, 30), longest_s) * random.uniform(0.8, 1.2)
