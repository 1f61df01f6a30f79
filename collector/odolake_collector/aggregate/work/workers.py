"""Where tasks run: on this process's threads, or on a Dask cluster."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from odolake_collector.aggregate.work.task import Result, Task, perform
from odolake_wire.errors import OdolakeError

_MOST_THREADS = 4  # each holds a task's data, and more would mostly wait for the interpreter
_CONNECT_S = 10
_WORKERS_S = 60


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Task], Any]  # gives a future
    ahead: int  # tasks under way at once, which bounds the results that wait in memory

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
        """In the order of the tasks, so that the tables do not depend on who was quicker."""
        under_way: deque[tuple[Task, Any]] = deque()
        for task in tasks:
            under_way.append((task, self.submit(task)))
            if len(under_way) > self.ahead:
                oldest, future = under_way.popleft()
                yield oldest, future.result()
        for task, future in under_way:
            yield task, future.result()


@contextlib.contextmanager
def open_workers(scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            yield Workers(lambda task: pool.submit(perform, task), threads)
        return
    from distributed import Client, KilledWorker
    from distributed.client import FutureCancelledError

    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OdolakeError(
            f"no Dask scheduler answers at {scheduler}; give the address that `dask scheduler`"
            " prints, or leave out --scheduler"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_S)
        except TimeoutError as error:
            raise OdolakeError(
                f"{scheduler} has no workers; run `dask worker {scheduler}`"
            ) from error
        try:
            threads = sum(client.nthreads().values())
            yield Workers(partial(client.submit, perform, pure=False), 2 * threads)
        except (KilledWorker, FutureCancelledError) as error:
            raise OdolakeError(
                f"the cluster at {scheduler} lost a task for good; see its log, then run again"
            ) from error
