"""Starting again from a new snapshot when another writer came first."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from odolake_collector.lake.table import ConflictError

T = TypeVar("T")
_ATTEMPTS = 30


def raced(error: Exception) -> bool:
    """Whether a new snapshot would mend it. A file on S3 that is swept after it was opened gives
    pyarrow's plain OSError, with one of several codes, so any failure to read one counts. If the
    storage itself is failing, taking the snapshot will say so."""
    swept = isinstance(error, OSError) and "during GetObject" in str(error)
    return swept or isinstance(error, ConflictError | FileNotFoundError)


def retrying(attempt: Callable[[], T]) -> T:
    """`attempt` takes its own snapshot. A file that is not found was swept from under it."""
    for failures in range(1, _ATTEMPTS):
        try:
            return attempt()
        except (ConflictError, OSError) as error:
            if not raced(error):
                raise
            time.sleep(random.uniform(0, min(0.02 * failures**2, 2)))
    return attempt()
