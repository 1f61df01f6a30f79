"""The vehicle's side of a simulated ELM327: who hears a request, and which lines come back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from odolake_sim.obd import framing
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.elm_options import Options

_NEXT_ECU_S = 0.002
_NEXT_FRAME_S = 0.001  # flow control, and the frame itself
_LEGACY_BYTE_S = 10 / 10_400

# The (id, data) of the frames that the vehicle sends unasked in the tick at a time.
Traffic = Callable[[float], Sequence[tuple[int, bytes]]]


class Transmission(NamedTuple):
    time_s: float
    payload: bytes


@dataclass
class VehicleBus:
    ecus: Sequence[Ecu] = field(default_factory=lambda: [Ecu()])
    protocol: int = 6
    ecu_delay_s: float = 0.01
    traffic: Traffic | None = None
    tick_s: float = 0.1
    # All that the adapter has put on the bus, or None to keep no list.
    transmissions: list[Transmission] | None = field(default_factory=list)

    def note(self, time_s: float, payload: bytes) -> None:
        if self.transmissions is not None:
            self.transmissions.append(Transmission(time_s, payload))

    def ask(self, request: bytes, options: Options, time_s: float) -> list[tuple[float, str]]:
        """The lines that the adapter would print, each with the time that it has it."""
        on_can = self.protocol in framing.CAN_PROTOCOLS
        if not on_can and request[0] == 0x01 and len(request) > 2:
            return []  # only on CAN may a request hold several PIDs
        lines = []
        time_s += self.ecu_delay_s + (0 if on_can else (len(request) + 4) * _LEGACY_BYTE_S)
        for ecu in self.ecus:
            if not self._hears(ecu, options) or not (reply := ecu.answer(request, time_s)):
                continue
            if on_can:
                for line in self._can_lines(ecu, reply, options):
                    lines.append((time_s, line))
                    time_s += _NEXT_FRAME_S
            else:
                for message in framing.legacy_messages(reply, ecu.address, self.protocol):
                    time_s += len(message) * _LEGACY_BYTE_S
                    shown = message if options.headers else message[3:-1]
                    lines.append((time_s, options.text(shown)))
            time_s += _NEXT_ECU_S
        return lines

    @property
    def _extended(self) -> bool:
        return self.protocol in framing.EXTENDED_PROTOCOLS

    def _hears(self, ecu: Ecu, options: Options) -> bool:
        if options.header is None or self.protocol not in framing.CAN_PROTOCOLS:
            return bool(ecu.pids)
        extended = self._extended
        sent = options.priority << 24 | options.header if extended else options.header & 0x7FF
        if sent == framing.FUNCTIONAL_ID[extended]:
            return bool(ecu.pids)
        return sent == framing.request_id(ecu, extended)

    def _can_lines(self, ecu: Ecu, reply: bytes, options: Options) -> list[str]:
        can_id = framing.reply_id(ecu, self._extended)
        standard = self._extended or 0x7E8 <= can_id <= 0x7EF
        if not (options.passes(can_id) if options.mask else standard):
            return []
        lines = options.reply_lines(can_id, framing.can_frames(reply))
        if options.own_flow:
            flowing = options.flow_header == framing.request_id(ecu, self._extended)
        else:
            flowing = standard
        return lines if flowing else lines[:1]
