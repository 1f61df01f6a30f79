"""The demo's child processes. None outlives it, however it ends."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from odolake_wire.errors import OdolakeError

# The programs of this very installation, whatever PATH holds.
ODOLAKE = ("-c", "from odolake_collector.cli import run; run()")
AGENT = ("-c", "from odolake_agent.cli import main; main()")
BROKER = ("-m", "odolake_collector.ingest.broker")

_PATIENCE_S = 180


@dataclass(frozen=True, eq=False)
class Child:
    name: str
    process: "subprocess.Popen[bytes]"
    log: Path
    lasting: bool  # it is not meant to exit by itself

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def done(self) -> bool:
        return self.process.poll() == 0


class Children:
    def __init__(self, home: Path) -> None:
        self._logs = home / "logs"
        self._logs.mkdir()
        self._environment = {**os.environ, "ODOLAKE_HOME": str(home), "OPENBLAS_NUM_THREADS": "1"}
        self._environment.pop("STATE_DIRECTORY", None)  # the agents would share one spool there
        self._children: list[Child] = []

    def __enter__(self) -> Self:
        # It leads the children's process group, and ends the group when its pipe closes: which
        # the kernel does even if this process is killed outright.
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", "read line; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._keeper.communicate()
        for child in list(self._children):
            self.end(child, signal.SIGKILL)

    def start(self, name: str, arguments: Sequence[object], lasting: bool = False) -> Child:
        log = self._logs / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment,
                process_group=self._keeper.pid,
            )
        self._children.append(Child(name, process, log, lasting))
        return self._children[-1]

    def end(self, child: Child, how: signal.Signals) -> None:
        child.process.send_signal(how)
        child.process.wait()
        self._children.remove(child)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Gives up at once if a child fails meanwhile."""
        deadline_s = time.monotonic() + _PATIENCE_S
        while not condition():
            for child in self._children:
                status = child.process.poll()
                if status or (status == 0 and child.lasting):
                    last = child.output.strip().rpartition("\n")[2]
                    raise OdolakeError(
                        f"{child.name} exited with {status} ({last}); see {child.log}"
                    )
            if time.monotonic() > deadline_s:
                raise OdolakeError(
                    f"waited {_PATIENCE_S} s for {what}; see the logs in {self._logs}"
                )
            time.sleep(0.05)
