"""The folder that a command's query spills to, and stopping that command at once."""

import contextlib
import shutil
import signal
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def scratch_until_stopped() -> Iterator[str]:
    """A private folder. Ctrl-C or SIGTERM removes it and ends the process.

    KeyboardInterrupt will not do: DuckDB swallows one that is raised in a call to our file system.
    """
    with tempfile.TemporaryDirectory(prefix="odolake-sql-") as folder:

        def stop(number: int, _frame: object) -> None:
            shutil.rmtree(folder, ignore_errors=True)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield folder
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
