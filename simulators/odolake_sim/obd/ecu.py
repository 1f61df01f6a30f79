"""A control unit that answers OBD-II requests. It does no I/O: bytes and a time go in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from odolake_sim.obd.encoding import ENCODERS, code_bytes, support_bitmap
from odolake_sim.obd.state import PARKED, EngineState, StateAt

__all__ = ["PARKED", "VIN", "Ecu", "EngineState", "StateAt", "gearbox"]

VIN = "1SMLT0DLK00012340"  # of no real maker
_FROZEN_PIDS = frozenset({0x04, 0x05, 0x0C, 0x0D})
_CODES = {0x03: "codes", 0x07: "pending_codes", 0x0A: "permanent_codes"}


@dataclass
class Ecu:
    """Replies are in their CAN form; `framing` turns them into that of older buses."""

    state: StateAt = lambda time_s: EngineState()
    request_id: int = 0x7E0
    reply_id: int = 0x7E8
    address: int = 0x10  # on 29-bit CAN, K-line and J1850
    vin: str | None = VIN
    pids: frozenset[int] = frozenset(ENCODERS)  # none: it ignores the standard services
    dids: Mapping[int, Callable[[EngineState], bytes]] = field(default_factory=dict)
    _started_s: float | None = field(default=None, init=False)
    _frozen: EngineState | None = field(default=None, init=False)

    def answer(self, request: bytes, time_s: float) -> bytes | None:
        state = self._state_at(time_s)
        if not request or not (state.running or state.awake):
            return None
        service, asked = request[0], request[1:]
        if service == 0x22 and self.dids:
            encode = self.dids.get(int.from_bytes(asked))
            return b"\x62" + asked + encode(state) if encode else b"\x7f\x22\x31"
        if not self.pids:
            return None
        if service == 0x01:
            return self._live(asked, state)
        if service == 0x02 and asked[1:] == b"\0":
            data = self._freeze_frame(asked[0])
            return data and b"\x42" + asked + data
        if service in _CODES:
            codes = getattr(state, _CODES[service])
            return bytes([service + 0x40, len(codes)]) + b"".join(map(code_bytes, codes))
        if request == b"\x09\x00" and self.vin:
            return b"\x49\x00\x40\0\0\0"
        if request == b"\x09\x02" and self.vin:
            return b"\x49\x02\x01" + self.vin.encode()
        return None

    def _state_at(self, time_s: float) -> EngineState:
        state = self.state(time_s)
        if not state.running:
            self._started_s = None
        elif self._started_s is None:
            self._started_s = time_s
        if state.run_time_s is None and self._started_s is not None:
            state = replace(state, run_time_s=time_s - self._started_s)
        self._frozen = (self._frozen or state) if state.codes else None
        return state

    def _live(self, asked: bytes, state: EngineState) -> bytes | None:
        if not 1 <= len(asked) <= 6:
            return b"\x7f\x01\x12"
        parts = b""
        for pid in asked:
            if pid in self.pids:
                parts += bytes([pid]) + ENCODERS[pid](state)
            elif pid % 32 == 0 and (bitmap := support_bitmap(pid, self.pids)):
                parts += bytes([pid]) + bitmap
        return b"\x41" + parts if parts else None

    def _freeze_frame(self, pid: int) -> bytes | None:
        frozen, pids = self._frozen, _FROZEN_PIDS & self.pids
        if pid % 32 == 0:
            return support_bitmap(pid, pids | {0x02})
        if pid == 0x02:
            return code_bytes(frozen.codes[0]) if frozen else b"\0\0"
        return ENCODERS[pid](frozen) if frozen and pid in pids else None


def gearbox(state: StateAt) -> Ecu:
    """A second ECU, which knows the speed too and has no faults of its own."""

    def faultless(time_s: float) -> EngineState:
        return replace(state(time_s), codes=(), pending_codes=(), permanent_codes=())

    return Ecu(faultless, 0x7E1, 0x7E9, 0x18, vin=None, pids=frozenset({0x01, 0x0D, 0x42}))
