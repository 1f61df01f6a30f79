"""Tells systemd that the agent is ready, and feeds its watchdog while the agent gets on."""

import logging
import math
import os
import socket
import threading
import time
from contextlib import suppress

log = logging.getLogger(__name__)


class Pulse(threading.Event):
    """A stop event that also shows which threads have ceased to ask about it.

    Every source asks at each turn of its loop, whether or not its device has anything to say, and
    waits on it between tries. So a silent bus or a missing adapter keeps the pulse going, and only
    a thread that is stuck in a call loses it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._asked_s: dict[threading.Thread, float] = {}

    def is_set(self) -> bool:
        self._asked_s[threading.current_thread()] = time.monotonic()
        return super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        self._asked_s[threading.current_thread()] = math.inf
        super().wait(timeout)
        return self.is_set()

    def stuck(self, thread: threading.Thread, for_s: float) -> bool:
        return self._asked_s.get(thread, math.inf) < time.monotonic() - for_s


class Watchdog:
    """Does nothing unless systemd started this process."""

    def __init__(self) -> None:
        # Taken out of the environment, so that the shutdown command does not speak for the agent.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self.period_s = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6 or math.inf
        self._fed_s = -math.inf
        self._stuck: list[str] = []

    def feed(self, stuck: list[str], status: str) -> None:
        """Call it from the loop that writes the spool, with the names of the sources that hang."""
        if stuck and stuck != self._stuck:
            log.error("%s: stuck for over %g s", ", ".join(stuck), self.period_s)
        self._stuck, now_s = stuck, time.monotonic()
        if not stuck and now_s - self._fed_s >= min(self.period_s / 8, 5):
            self._fed_s = now_s
            self._send(f"READY=1\nWATCHDOG=1\nSTATUS={' '.join(status.split())}")

    def _send(self, message: str) -> None:
        if self._address:
            # A message that systemd has no room for is followed by the next; capture must not wait.
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
