"""What the agent arranges for its own process, which an embedding program would not want."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# sqlite-utils and python-can import these if they happen to be installed, for features that the
# agent does not use: 150 MB and a second or two.
_UNWANTED = ("pandas", "asammdf")


@contextmanager
def lean_imports() -> Iterator[None]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # else numpy starts a thread for each core
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in _UNWANTED if name not in modules]
    modules.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        for name in hidden:
            del modules[name]


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' failures reach us as errors
    logger = logging.getLogger("odolake_agent")
    logger.addHandler(handler)
    logger.setLevel(level)
