"""The link through an ELM327, an STN or a clone of either."""

import re
from contextlib import suppress

from odolake_agent.obd.clock import now_s
from odolake_agent.obd.elm_console import Console
from odolake_agent.obd.elm_text import PROMPT, can_id_of, is_hex, read_answer, squeezed
from odolake_agent.obd.exchange import (
    CAN_PROTOCOLS,
    HELLO,
    PROTOCOL_NAMES,
    Answer,
    LinkError,
    Request,
    Target,
    Trouble,
    everyone_id,
)
from odolake_dbc.obd.ids import is_reply, request_id
from odolake_wire.frames import EXTENDED, format_id

_SEARCH = 0
_REQUEST_S = 6.0  # an ECU may ask for five seconds
_RESET_S = 5.0
_MOST_FRAMES = 15  # the count is one digit


class ElmLink:
    def __init__(
        self, console: Console, adapter: str, protocol: int | None = None, sure: bool = False
    ) -> None:
        """`protocol` is tried first, and alone if it is `sure`."""
        self.console, self.adapter, self.protocol = console, adapter, protocol
        self.on_can = protocol in CAN_PROTOCOLS
        self._sure = sure
        self._ready = False
        self._selected: int | None = None
        self._target: Target | None = None

    @property
    def protocol_name(self) -> str:
        return PROTOCOL_NAMES.get(self.protocol or _SEARCH, "unknown")

    def hail(self) -> Answer:
        answer = self.ask(HELLO)
        if not answer.replies and self.protocol and not self._sure:
            answer = self._exchange(HELLO, _SEARCH)
        if answer.replies and not self._sure:
            number = re.fullmatch("A?([1-9])", "".join(self.console.command("ATDPN").lines))
            self.protocol = int(number[1]) if number else None
            self._selected, self._sure = self.protocol or _SEARCH, bool(number)
        return answer

    def ask(self, request: Request, frames: int | None = None) -> Answer:
        if request.target is None:
            return self._exchange(request, self.protocol or _SEARCH, frames)
        if self._sure and self.protocol not in CAN_PROTOCOLS:
            return Answer(troubles=[Trouble.NO_DATA])
        protocol = (8 if self.protocol in (8, 9) else 6) + (request.target.request_id >= EXTENDED)
        answer = self._exchange(request, protocol, frames)
        if answer.replies and not self.protocol:
            self.protocol = protocol
        return answer

    def rest(self) -> None:
        self.prepare(self.protocol or _SEARCH)
        self.set("ATPC")  # or the adapter would keep a K-line awake by itself
        self._selected = None  # also ends the searching that follows ATSP0

    def listen(self, seconds: float) -> set[int]:
        # Formatting stays on, although it garbles raw frames: left off by accident, it would make
        # the second byte of each request its service.
        clock = self.console.clock
        until_s = now_s(clock) + seconds
        lines: list[str] = []
        if self.protocol in CAN_PROTOCOLS:  # at a wrong bit rate, a clone would disturb the bus
            self.prepare(self.protocol)
            self.console.begin("ATMA")
            for line in self.console.lines(seconds):
                if line == PROMPT:
                    self.console.in_step = True
                    break
                lines.append(line)
            else:
                lines += self.console.interrupt()
        clock.pause(until_s - now_s(clock))
        width = 8 if self.protocol in (7, 9) else 3
        frames = (squeezed(line).removesuffix("<DATAERROR") for line in lines)
        ids = {can_id_of(text[:width]) for text in frames if len(text) > width and is_hex(text)}
        return {can_id for can_id in ids if can_id is not None}

    def voltage_v(self) -> float | None:
        response = self.console.command("ATRV")
        self._ready &= not response.echoed
        volts = re.fullmatch(r"(\d{1,2}\.\d+) ?V?", "".join(response.lines), re.IGNORECASE)
        return float(volts[1]) if volts else None

    def close(self) -> None:
        with suppress(OSError):  # it may be unplugged
            self.console.port.write(b" ATPC\r")
        self.console.port.close()

    def set(self, command: str) -> bool:
        """Whether the adapter has this setting."""
        for _ in range(2):
            lines = self.console.command(command).lines
            if lines in (["OK"], ["?"]):
                return lines == ["OK"]
            self.console.in_step = False
        return False

    def reset(self) -> None:
        self._selected = self._target = None
        self.console.command("ATZ", _RESET_S)
        self.console.in_step = False  # what a restarting adapter prints is anyone's guess
        if not (self.set("ATE0") and self.set("ATH1")):
            raise LinkError(
                f"the adapter ({self.adapter}) refuses to show which ECU a reply is from (ATH1);"
                " use another adapter"
            )
        # The adapter's own adaptive timing, at the level that does not cut slow ECUs off.
        for optional in ("ATL0", "ATS0", "ATAT1"):
            self.set(optional)
        self._ready = True

    def prepare(self, protocol: int, target: Target | None = None) -> bool:
        """Sends whichever settings differ from those wanted. False if the adapter lacks one."""
        if not self._ready:
            self.reset()
        if self._target and (self._target != target or self._selected != protocol):
            if not all(map(self.set, _unaim_commands(self._target))):
                self.reset()
            self._target = None
        if self._selected != protocol:
            # ATTP spares the adapter's EEPROM, but not every clone has it.
            if not (protocol and self.set(f"ATTP{protocol}")):
                self.set(f"ATSP{protocol}")
            self._selected = protocol
        if target and not self._target:
            self._target = target
            if not all(map(self.set, _header_commands(target.request_id))):
                self._ready = False
                return False
            for command in _reply_commands(target):  # without these, short replies may still come
                self.set(command)
        return True

    def _exchange(self, request: Request, protocol: int, frames: int | None = None) -> Answer:
        if not self.prepare(protocol, request.target):
            return Answer(troubles=[Trouble.UNKNOWN_COMMAND])
        count = f"{frames:X}" if frames and frames <= _MOST_FRAMES else ""
        response = self.console.command(request.payload.hex().upper() + count, _REQUEST_S)
        answer, on_can = read_answer(response.lines, response.time_us, response.complete)
        if response.echoed:
            answer.troubles.append(Trouble.ADAPTER_RESET)
        self._ready &= Trouble.ADAPTER_RESET not in answer.troubles
        if any(request.is_answered_by(reply.payload) for reply in answer.replies):
            self.on_can = on_can
        elif answer.replies or Trouble.MALFORMED in answer.troubles:
            self.console.in_step = False  # it may be the answer to the command before
        return answer


def _header_commands(can_id: int) -> list[str]:
    digits = format_id(can_id)
    return [f"ATCP{digits[:2]}", f"ATSH{digits[2:]}"] if can_id & EXTENDED else [f"ATSH{digits}"]


def _is_standard(target: Target) -> bool:
    """Whether the adapter knows by itself where the reply is, and where flow control goes."""
    return is_reply(target.reply_id) and target.request_id == request_id(target.reply_id)


def _reply_commands(target: Target) -> list[str]:
    if _is_standard(target):
        return []
    asked, answering = map(format_id, target)
    return [f"ATCRA{answering}", f"ATFCSH{asked}", "ATFCSD300000", "ATFCSM1"]


def _unaim_commands(target: Target) -> list[str]:
    everyone = _header_commands(everyone_id(target.request_id >= EXTENDED))
    return everyone if _is_standard(target) else [*everyone, "ATAR", "ATFCSM0"]
