"""The link through a CAN interface: ISO-TP on any python-can bus."""

import can

from odolake_agent.obd.clock import Clock, now_s
from odolake_agent.obd.exchange import (
    EXTENDED_REPLIES,
    HELLO,
    Answer,
    LinkError,
    Request,
    Trouble,
    everyone_id,
)
from odolake_agent.obd.reassembly import FLOW_CONTROL, Reassembly, frame_count
from odolake_dbc.obd.ids import request_id
from odolake_dbc.obd.replies import REFUSAL, RESPONSE_PENDING
from odolake_wire.frames import EXTENDED, ID_MASK

_REPLY_S = 0.15  # ISO 15765-4 gives an ECU 50 ms, and gateways take their share
_NEXT_FRAME_S = 0.5
_PENDING_S = 5.0
_LONGEST_EXCHANGE_S = 10.0
_CHECK_STOP_S = 0.1
_MOST_STALE_FRAMES = 100_000


class CanLink:
    on_can = True

    def __init__(
        self, bus: can.BusABC, clock: Clock, protocol: int | None = None, sure: bool = False
    ) -> None:
        """`protocol` only tells the width of ids: the bit rate is the interface's own."""
        self.adapter = bus.channel_info
        self.protocol = protocol
        self._bus, self._clock, self._sure = bus, clock, sure
        self._filters: list[can.typechecking.CanFilter] | None = None

    @property
    def protocol_name(self) -> str:
        return f"ISO 15765-4 CAN, {29 if self._extended else 11}-bit"

    @property
    def _extended(self) -> bool:
        return self.protocol in (7, 9)

    def hail(self) -> Answer:
        for extended in (self._extended, not self._extended)[: 1 if self._sure else 2]:
            answer = self._exchange(HELLO, everyone_id(extended), None)
            if answer.replies:
                self.protocol, self._sure = 6 + extended, True
                break
        return answer

    def ask(self, request: Request, frames: int | None = None) -> Answer:
        can_id = request.target.request_id if request.target else everyone_id(self._extended)
        return self._exchange(request, can_id, frames)

    def rest(self) -> None:
        """An interface sends nothing by itself."""

    def listen(self, seconds: float) -> set[int]:
        self._filter(None)
        until_s = now_s(self._clock) + seconds
        ids = set()
        while frame := self._receive(until_s):
            ids.add(frame[0])
        return ids

    def voltage_v(self) -> None:
        return None

    def close(self) -> None:
        self._bus.shutdown()

    def _exchange(self, request: Request, can_id: int, frames: int | None) -> Answer:
        self._filter(_filters_for(request))
        for _ in range(_MOST_STALE_FRAMES):
            if self._next_message(0) is None:
                break
        answer = Answer()
        try:
            self._send(can_id, bytes([len(request.payload)]) + request.payload)
            self._collect(request, 1 if request.target else frames, answer)
        except can.CanOperationError:  # a full queue: no ECU is awake to acknowledge frames
            answer.troubles.append(Trouble.BUS_ERROR)
        if not answer.replies and not answer.troubles:
            answer.troubles.append(Trouble.NO_DATA)
        return answer

    def _collect(self, request: Request, frames: int | None, answer: Answer) -> None:
        reassembly = Reassembly(answer)
        until_s = now_s(self._clock) + _REPLY_S
        limit_s = until_s + _LONGEST_EXCHANGE_S
        while frame := self._receive(min(until_s, limit_s)):
            sender, data = frame
            if not request.may_answer(sender):
                continue
            if reassembly.feed(self._clock.now_us(), sender, data):
                heard_on = request.target.request_id if request.target else request_id(sender)
                assert heard_on is not None  # as for every id that may answer
                self._send(heard_on, FLOW_CONTROL)
            latest = {r.ecu: r.payload for r in answer.replies if request.is_answered_by(r.payload)}
            if bytes([REFUSAL, request.service, RESPONSE_PENDING]) in latest.values():
                until_s = now_s(self._clock) + _PENDING_S
            elif reassembly.unfinished:
                until_s = now_s(self._clock) + _NEXT_FRAME_S
            elif frames and sum(frame_count(len(each)) for each in latest.values()) >= frames:
                break
            else:
                until_s = now_s(self._clock) + _REPLY_S
        reassembly.finish()

    def _send(self, can_id: int, data: bytes) -> None:
        message = can.Message(
            arbitration_id=can_id & ID_MASK,
            is_extended_id=can_id >= EXTENDED,
            data=data.ljust(8, b"\0"),
        )
        self._bus.send(message, timeout=_REPLY_S)

    def _receive(self, until_s: float) -> tuple[int, bytes] | None:
        while (left_s := until_s - now_s(self._clock)) > 0:
            self._clock.pause(0)
            message = self._next_message(min(left_s, _CHECK_STOP_S))
            if message and not (message.is_error_frame or message.is_remote_frame):
                flag = EXTENDED if message.is_extended_id else 0
                return message.arbitration_id | flag, bytes(message.data)
        return None

    def _next_message(self, timeout_s: float) -> can.Message | None:
        try:
            return self._bus.recv(timeout_s)
        except can.CanError as error:
            raise LinkError(f"{self.adapter} failed ({error}); check that it is up") from error

    def _filter(self, filters: list[can.typechecking.CanFilter] | None) -> None:
        # Only the kernel's filters save any work. python-can's own would hide from `_exchange`
        # how much is left in the queue.
        if filters != self._filters and hasattr(self._bus, "socket"):
            self._bus.set_filters(filters)
            self._filters = filters


def _filters_for(request: Request) -> list[can.typechecking.CanFilter]:
    if request.target:
        return [{"can_id": request.target.reply_id & ID_MASK, "can_mask": ID_MASK}]
    return [
        {"can_id": 0x7E8, "can_mask": ID_MASK & ~0x7},
        {"can_id": EXTENDED_REPLIES & ID_MASK, "can_mask": ID_MASK & ~0xFF},
    ]
