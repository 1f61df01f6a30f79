"""Simulated ECUs on any python-can bus, speaking ISO-TP."""

import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

import can

from odolake_sim.obd import framing
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.serve import in_background

_PADDING = b"\xaa"


def serve_can(
    bus: can.BusABC, ecus: Sequence[Ecu], extended: bool = False, ecu_delay_s: float = 0.0
) -> AbstractContextManager[None]:
    """The ECUs answer on `bus`, with 29-bit ids if `extended`, for as long as the context lasts."""
    began_s = time.monotonic()
    unsent: dict[int, list[bytes]] = {}  # by request id: frames that wait for flow control

    def send(ecu: Ecu, frame: bytes) -> None:
        can_id, data = framing.reply_id(ecu, extended), frame.ljust(8, _PADDING)
        bus.send(can.Message(arbitration_id=can_id, is_extended_id=extended, data=data))

    def hear(ecu: Ecu, can_id: int, data: bytes) -> None:
        own_id = framing.request_id(ecu, extended)
        addressed = can_id == own_id or (ecu.pids and can_id == framing.FUNCTIONAL_ID[extended])
        if can_id == own_id and data[0] == 0x30:
            waiting = unsent.pop(own_id, [])
            block = data[1] or len(waiting)
            for frame in waiting[:block]:
                send(ecu, frame)
                time.sleep(data[2] / 1000 if data[2] < 0x80 else 0.001)
            unsent[own_id] = waiting[block:]
        elif addressed and 1 <= data[0] <= 7:
            reply = ecu.answer(data[1 : 1 + data[0]], time.monotonic() - began_s)
            if reply:
                time.sleep(ecu_delay_s)
                first, *unsent[own_id] = framing.can_frames(reply)
                send(ecu, first)

    def run(stop: threading.Event) -> None:
        while not stop.is_set():
            message = bus.recv(0.05)
            # ISO 15765-4 has an ECU ignore a frame that is not padded to eight bytes.
            if message and message.is_extended_id == extended and len(message.data) == 8:
                for ecu in ecus:
                    hear(ecu, message.arbitration_id, bytes(message.data))

    return in_background(run)
