"""Runs upkeep in a process of low priority, where it cannot slow ingest or hold its memory."""

import contextlib
import os
import subprocess
import sys

from odolake_collector.home import Home

_WORKER = "odolake_collector.upkeep.worker"


class Background:
    def __init__(self, home: Home) -> None:
        # With -P, a script of the user's in the working folder is not taken for a module.
        self._command = [sys.executable, "-P", "-m", _WORKER, str(home.folder)]
        self._process: subprocess.Popen[bytes] | None = None

    def keep_running(self) -> None:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, bufsize=0)
            assert self._process.stdin
            os.set_blocking(self._process.stdin.fileno(), False)

    def note_commit(self, tenant: str) -> None:
        """Only a hint: the worker visits every tenant now and then."""
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.write(f"{tenant}\n".encode())

    def stop(self) -> None:
        """Each step of upkeep is one atomic commit, so it may be ended anywhere."""
        if self._process:
            self._process.kill()
            self._process.wait()
