"""Commands to an ELM327, kept in step with its prompt."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from odolake_agent.obd.clock import Clock, now_s
from odolake_agent.obd.elm_text import BANNER, PROMPT, Lines
from odolake_agent.obd.exchange import LinkError

_SETTING_S = 2.0
_SEARCH_S = 30.0  # to try every protocol, or to start a K-line
_QUIET_S = 0.1
_MOST_LINES = 1000  # the longest ISO-TP message has 586


class Port(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self, timeout_s: float) -> bytes:
        """What has arrived. If nothing has, it waits for `timeout_s` or less."""

    def close(self) -> None: ...


class Response(NamedTuple):
    lines: list[str]
    time_us: int  # of the last line
    complete: bool  # it ended in a prompt
    echoed: bool  # after ATE0, a sign that the adapter has restarted


class Console:
    """A busy adapter drops the character that interrupts it, and `01101` less its first digit is
    a request to reset the ECU. So a command is only ever written after the prompt that it follows.
    """

    def __init__(self, port: Port, clock: Clock) -> None:
        self.port, self.clock = port, clock
        self.in_step = False
        self._lines = Lines()
        self._unread: deque[str] = deque()

    def command(self, text: str, timeout_s: float = _SETTING_S) -> Response:
        self.begin(text)
        lines: list[str] = []
        time_us = self.clock.now_us()
        for patience_s in (timeout_s, _SEARCH_S):
            for line in self.lines(patience_s):
                if line != PROMPT:
                    lines.append(line)
                    time_us = self.clock.now_us()
                elif lines:  # a prompt by itself is left over from something earlier
                    self.in_step = True
                if self.in_step or len(lines) > _MOST_LINES:
                    break
            working = (self._lines.partial or "".join(lines[-1:])).startswith(("SEARCH", "BUS IN"))
            if self.in_step or not working:
                break
        answered = [line for line in lines if line != text]
        return Response(answered, time_us, self.in_step, len(answered) < len(lines))

    def begin(self, text: str) -> None:
        """Writes a command. The caller reads `lines`, and sets `in_step` at the prompt."""
        self._unread += self._lines.feed(self.port.read(0))
        if (
            self._unread or self._lines.partial.strip() or not self.in_step
        ) and not self.identify():
            raise LinkError("the adapter has stopped answering; check its cable and its power")
        self.in_step = False
        self.port.write(text.encode() + b"\r")

    def lines(self, seconds: float) -> Iterator[str]:
        """Lines and prompts as they come, for `seconds`."""
        deadline_s = now_s(self.clock) + seconds
        while True:
            while self._unread:
                yield self._unread.popleft()
            self.clock.pause(0)
            if (left_s := deadline_s - now_s(self.clock)) <= 0:
                return
            self._unread += self._lines.feed(self.port.read(left_s))

    def interrupt(self) -> Iterator[str]:
        """Ends monitoring, and gives the lines that were still on their way."""
        self.port.write(b" ")  # unlike a return, which repeats a command, it is harmless if late
        for line in self.lines(_SETTING_S):
            if line == PROMPT:
                self.in_step = True
                return
            yield line

    def identify(self, tries: int = 4, timeout_s: float = _SETTING_S) -> str | None:
        """Gets back in step by asking for the adapter's name, which no other reply resembles."""
        self.in_step = False
        for _ in range(tries):
            self._await_quiet(timeout_s)
            self.port.write(b"ATI\r")
            name = None
            for line in self.lines(timeout_s):
                if found := BANNER.search(line):
                    name = found[0]
                elif line == PROMPT:
                    break
            else:
                continue  # a modem has a name too, but no prompt
            if name and not any(line != PROMPT for line in self._await_quiet(timeout_s)):
                self.in_step = True
                return name
        return None

    def _await_quiet(self, at_most_s: float) -> list[str]:
        deadline_s = now_s(self.clock) + at_most_s
        late: list[str] = []
        while (more := list(self.lines(_QUIET_S))) and now_s(self.clock) < deadline_s:
            late += more
        self._lines = Lines()
        return late + more
