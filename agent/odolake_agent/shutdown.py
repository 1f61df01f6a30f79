"""Switches a parked gateway off, to spare the vehicle's battery."""

import logging
import subprocess
from collections.abc import Callable

from odolake_agent.recorder import Recorder
from odolake_wire.agent_config import Parked

log = logging.getLogger(__name__)

DRAIN_US = 120_000_000  # the longest that it stays on to send a backlog


class Shutdown:
    def __init__(self, settings: Parked, recorder: Recorder, sending: Callable[[], bool]) -> None:
        self._settings, self._recorder, self._sending = settings, recorder, sending
        self._parked_us: int | None = None
        self._flushed = False
        self._process: subprocess.Popen[bytes] | None = None

    def step(self) -> None:
        capture = self._recorder.capture
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            if status:
                self._failed(f"it ended with status {status}")
        if not (self._settings.shutdown_command and capture.parked):
            self._parked_us, self._flushed = None, False
            return
        if self._parked_us is None:
            self._parked_us = capture.now_us()
        idle_us = min(capture.now_us() - self._parked_us, capture.idle_us)
        overdue_us = idle_us - self._settings.shutdown_after_minutes * 60e6
        if overdue_us < 0:
            self._flushed = False
        elif not self._flushed:
            capture.count("shutdowns")
            self._recorder.step(flush=True)
            self._flushed = True
        elif overdue_us > DRAIN_US or not self._sending():
            self._parked_us = None  # if the gateway is still on after as long again, it is repeated
            self._start()

    def _start(self) -> None:
        log.info("parked: running the shutdown command")
        try:
            # Not waited for, since `systemctl poweroff` itself waits for this process to end.
            self._process = subprocess.Popen(self._settings.shutdown_command)
        except OSError as error:
            self._failed(str(error))

    def _failed(self, why: str) -> None:
        self._recorder.capture.count("shutdown_errors")
        log.error("the shutdown command failed: %s; check `parked.shutdown_command`", why)
