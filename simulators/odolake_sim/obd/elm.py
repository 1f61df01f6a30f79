"""An ELM327 in front of simulated ECUs. It does no I/O: bytes and times go in and come out."""

import math
import re
from collections.abc import Collection

from odolake_sim.obd import framing
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.elm_options import Options
from odolake_sim.obd.elm_output import Output
from odolake_sim.obd.faults import Fault

BANNER = "ELM327 v1.5"
_RESET_S = 0.1
_SEARCH_S = {True: 0.1, False: 4.0}  # by whether it finds the vehicle
_K_LINE_INIT_S = {3: 2.5, 4: 2.5, 5: 0.3}
_KEEP_ALIVE_S = 3.0
_BUFFER_BYTES = 512
_LONGEST_COMMAND = 64
_MISSING_COMMANDS = {
    Fault.KEEPS_SPACES: ("S0",),
    Fault.FIXED_TIMING: ("AT1", "AT2"),
    Fault.NO_VOLTAGE: ("RV",),
}


class Elm327:
    def __init__(
        self, bus: VehicleBus | None = None, baud: int = 38_400, faults: Collection[Fault] = ()
    ) -> None:
        self.bus = bus or VehicleBus()
        self.faults = frozenset(faults)
        self._output = Output(baud)
        self._typed = self._last = ""
        self._busy_until_s = 0.0
        self._tick: int | None = None  # the next one, while monitoring
        self._mishaps: list[str] = []
        self._power_on()

    def write(self, data: bytes, time_s: float) -> None:
        """The host sent `data` at `time_s`."""
        self._advance(time_s)
        for character in data.decode("latin-1"):
            time_s += self._output.byte_s
            if self._tick is not None or time_s < self._busy_until_s:
                self._output.cancel_after(time_s)  # the character that interrupts is lost
                self._finish(time_s, "STOPPED")
            elif character == "\r":
                self._enter(time_s)
            elif character != "\n":
                self._typed = (self._typed + character)[:_LONGEST_COMMAND]

    def read(self, time_s: float) -> bytes:
        """What has reached the host by `time_s`."""
        self._advance(time_s)
        return self._output.take(time_s)

    def next_event_s(self) -> float:
        """When `read` is next worth calling; infinity if only the host can cause anything."""
        ticking = self._tick is not None and self.bus.traffic
        tick_s = (self._tick or 0) * self.bus.tick_s if ticking else math.inf
        return min(self._output.next_s(), tick_s)

    def fail_next(self, message: str) -> None:
        """Answers a request with `message`. `LV RESET` and `ERR94` also restore the defaults."""
        self._mishaps.append(message)

    def _power_on(self) -> None:
        self._options = Options(adaptive=0 if Fault.FIXED_TIMING in self.faults else 1)
        self._chosen = 0
        self._automatic = True
        self._active_s: float | None = None  # the last transmission of an open session

    def _enter(self, time_s: float) -> None:
        typed, self._typed = self._typed, ""
        if self._options.echo:
            self._line(time_s, typed)
        command = self._last = typed.replace(" ", "").upper() or self._last
        if command.startswith("AT"):
            self._obey(command[2:], time_s)
        elif re.fullmatch("[0-9A-F]{2,17}", command):
            self._request(command, time_s)
        else:
            self._finish(time_s, "?")

    def _obey(self, command: str, time_s: float) -> None:
        answer = ["OK"]
        if any(command in _MISSING_COMMANDS.get(fault, ()) for fault in self.faults):
            answer = ["?"]
        elif command in ("Z", "WS"):
            self._power_on()
            time_s += _RESET_S
            answer = ["\xfc" if Fault.NOISY_BANNER in self.faults else "", "", BANNER]
        elif command == "I":
            answer = [BANNER]
        elif command == "D":
            self._power_on()
        elif command == "RV":
            answer = [f"{self.bus.ecus[0].state(time_s).voltage_v:.1f}V"]
        elif command == "DPN":
            answer = [f"{'A' if self._automatic else ''}{self._chosen}"]
        elif command == "PC":
            self._active_s = None
        elif found := re.fullmatch("[ST]P(A?)([0-9])", command):
            self._chosen, self._active_s = int(found[2]), None
            self._automatic = bool(found[1]) or not self._chosen
        elif command == "MA" and Fault.NO_MONITOR not in self.faults:
            self._tick = math.ceil(time_s / self.bus.tick_s)
            return
        elif command != "MA" and not self._options.apply(command):
            answer = ["?"]
        self._finish(time_s, *answer)
        if command == "E0" and Fault.EXTRA_PROMPT in self.faults:
            self._finish(time_s, "OK")

    def _request(self, digits: str, time_s: float) -> None:
        count = int(digits[-1], 16) if len(digits) % 2 else None
        request = bytes.fromhex(digits[: len(digits) // 2 * 2])
        if problem := self._objection(request, count):
            self._finish(time_s, problem)
            if problem in ("LV RESET", "ERR94"):
                self._power_on()
            return
        if Fault.FIRST_PID_ONLY in self.faults and request[0] == 0x01:
            request = request[:2]
        self.bus.note(time_s, request)
        if self._active_s is None:
            time_s, problem = self._open_session(time_s)
            if problem:
                self._finish(time_s, problem)
                return
        self._active_s = time_s
        lines = self.bus.ask(request, self._options, time_s)[: count or None]
        if not lines:
            self._finish(time_s + self._options.timeout_s, "NO DATA")
            return
        for time_s, line in lines:
            self._line(time_s, line)
        self._finish(time_s + (0 if len(lines) == count else self._patience_s()))

    def _objection(self, request: bytes, count: int | None) -> str | None:
        if self._mishaps:
            return self._mishaps.pop(0)
        if len(request) > (4 if Fault.SHORT_REQUESTS in self.faults else 8):
            return "?"
        if count is not None and Fault.COUNT_UNKNOWN in self.faults:
            return "?"
        return "NO DATA" if count is not None and Fault.COUNT_NO_DATA in self.faults else None

    def _open_session(self, time_s: float) -> tuple[float, str | None]:
        """When the request can go out, or when and why it cannot."""
        protocol = self.bus.protocol
        answering = bool(self.bus.ask(b"\x01\x00", Options(), time_s))
        if self._automatic:
            self._line(time_s, "SEARCHING...")
            if not answering:
                return time_s + _SEARCH_S[False], "UNABLE TO CONNECT"
            self._chosen = protocol
            return time_s + _SEARCH_S[True] + _K_LINE_INIT_S.get(protocol, 0), None
        if self._chosen in framing.K_LINE_PROTOCOLS:
            time_s += _K_LINE_INIT_S[self._chosen]
            if not answering or self._chosen != protocol:
                return time_s, "BUS INIT: ...ERROR"
            self._line(time_s, "BUS INIT: ...OK")
        if self._chosen != protocol:
            return time_s + 0.1, "CAN ERROR" if self._chosen in framing.CAN_PROTOCOLS else "NO DATA"
        return time_s, None

    def _patience_s(self) -> float:
        """How long it listens for more after a reply. The real rule is not published."""
        options = self._options
        learned_s = (self.bus.ecu_delay_s + 0.01) * (3 - options.adaptive)
        return min(options.timeout_s, learned_s) if options.adaptive else options.timeout_s

    def _advance(self, time_s: float) -> None:
        # An open K-line session is kept alive by the adapter itself, until ATPC closes it.
        if self._active_s is not None and self._chosen in framing.K_LINE_PROTOCOLS:
            while self._active_s + _KEEP_ALIVE_S <= time_s:
                self._active_s += _KEEP_ALIVE_S
                self.bus.note(self._active_s, b"\x01\x00")
        while self.bus.traffic and self._tick is not None:
            if (tick_s := self._tick * self.bus.tick_s) > time_s:
                break
            self._tick += 1
            self._show_traffic(tick_s)

    def _show_traffic(self, time_s: float) -> None:
        # 6 and 7 share a bit rate, as do 8 and 9.
        if not self.bus.traffic or self._chosen // 2 != self.bus.protocol // 2:
            return
        extended = self._chosen in framing.EXTENDED_PROTOCOLS
        for can_id, data in self.bus.traffic(time_s):
            if self._output.backlog_bytes(time_s) > _BUFFER_BYTES:
                self._finish(time_s, "BUFFER FULL")
                return
            if (can_id > 0x7FF) == extended and self._options.passes(can_id):
                # With formatting on, it takes every frame for ISO-TP and marks those that are not.
                odd = self._options.formatting and not b"\x01" <= data[:1] <= b"\x3f"
                line = self._options.frame_line(can_id, data, len(data))
                self._line(time_s, line + ("<DATA ERROR" if odd else ""))

    def _line(self, time_s: float, line: str) -> None:
        self._output.put(time_s, line + ("\r\n" if self._options.linefeeds else "\r"))

    def _finish(self, time_s: float, *lines: str) -> None:
        for line in (*lines, ""):
            self._line(time_s, line)
        self._output.put(time_s, ">")
        self._busy_until_s, self._tick = time_s, None
