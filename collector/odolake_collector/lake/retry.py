"""Starting again from a new snapshot when another writer came first."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from odolake_collector.lake.table import ConflictError

T = TypeVar("T")
_ATTEMPTS = 30


def retrying(attempt: Callable[[], T]) -> T:
    """`attempt` takes its own snapshot. A file that is not found was swept from under it."""
    for failures in range(1, _ATTEMPTS):
        try:
            return attempt()
        except (ConflictError, FileNotFoundError):
            time.sleep(random.uniform(0, min(0.02 * failures**2, 2)))
    return attempt()
