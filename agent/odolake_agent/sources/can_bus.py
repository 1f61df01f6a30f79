"""Listens to one CAN bus, through python-can. It never transmits."""

import socket
import threading
import time
from contextlib import suppress
from typing import Any

import can

from odolake_agent.clock import SystemTime
from odolake_agent.lag import Lag
from odolake_agent.sources import Sink
from odolake_agent.sources.socketcan import SLOTS, BulkReader, Reading
from odolake_wire.agent_config import CanBus
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import (
    BITRATE_SWITCH,
    ERROR_PASSIVE,
    EXTENDED,
    FD,
    ID_MASK,
    REMOTE,
    Frame,
    Frames,
)

HANDOVER_S = 0.4  # making columns has a fixed cost, so it is done for many frames at once


class CanSource:
    def __init__(self, bus: CanBus) -> None:
        if bus.interface not in can.VALID_INTERFACES:
            raise OdolakeError(
                f"`can.interface` is {bus.interface!r}, which python-can does not have;"
                f" use one of: {', '.join(sorted(can.VALID_INTERFACES))}"
            )
        self._bus = bus

    @property
    def name(self) -> str:
        return self._bus.source

    def run(self, sink: Sink, stop: threading.Event) -> None:
        settings, bulk = self._bus, self._bus.interface == "socketcan"
        options: dict[str, Any] = {"fd": True} if bulk else {}
        if settings.bitrate:
            options["bitrate"] = settings.bitrate
        try:
            with can.Bus(
                settings.channel, settings.interface, ignore_config=True, **options
            ) as bus:
                if bulk:
                    read_socket(bus.socket, self.name, sink, stop)  # type: ignore[attr-defined]
                else:
                    read_messages(bus, self.name, sink, stop)
        except (OSError, can.CanError) as error:
            remedy = f"`ip link set {settings.channel} up`" if bulk else "the adapter"
            raise OdolakeError(
                f"cannot read {settings.channel} ({error}); check {remedy}"
            ) from error


def read_socket(
    link: socket.socket,
    name: str,
    sink: Sink,
    stop: threading.Event,
    system: SystemTime | None = None,
) -> None:
    reader = BulkReader(link, name, system or SystemTime())
    due_s = 0.0
    try:
        while not stop.is_set():
            reader.fill()
            full = reader.filled == SLOTS
            if full or (reader.filled and time.monotonic() >= due_s):
                due_s = time.monotonic() + HANDOVER_S
                _hand_over(reader.take(), sink)
            if not full:
                time.sleep(reader.pause_s)
    finally:
        # The kernel reports a fault ahead of the frames that it had queued before it.
        for _ in range(16):
            with suppress(OSError):
                reader.fill()
            full = reader.filled == SLOTS
            with suppress(OdolakeError):
                _hand_over(reader.take(), sink)
            if not full:
                break


def read_messages(bus: can.BusABC, name: str, sink: Sink, stop: threading.Event) -> None:
    lag, rows, due_s = Lag(), [], 0.0
    deadline_s = None  # once stopped, for emptying the driver's queue
    try:
        while deadline_s is None or time.monotonic() < deadline_s:
            if deadline_s is None and stop.is_set():
                deadline_s = time.monotonic() + 1
            message = bus.recv(0.1 if deadline_s is None else 0)
            if message is None:
                if deadline_s is not None:
                    break
            elif message.is_error_frame:
                sink.count("can_error_frames")
            else:
                # Some drivers leave the timestamp at zero.
                now_us, own_us = sink.now_us(), round(message.timestamp * 1e6)
                rows.append(
                    _frame(message, lag.boot_us(own_us, now_us) if own_us else now_us, name)
                )
            if rows and time.monotonic() >= due_s:
                due_s = time.monotonic() + HANDOVER_S
                taken, rows = rows, []
                _hand_over(Reading(Frames.of(taken)), sink)
    finally:
        _hand_over(Reading(Frames.of(rows)), sink)


def _frame(message: can.Message, time_us: int, bus: str) -> Frame:
    flags = (
        FD * message.is_fd
        | BITRATE_SWITCH * message.bitrate_switch
        | ERROR_PASSIVE * message.error_state_indicator
        | REMOTE * message.is_remote_frame
    )
    data = bytes(min(message.dlc, 8)) if message.is_remote_frame else bytes(message.data[:64])
    extended = message.is_extended_id or message.arbitration_id > 0x7FF
    return Frame(time_us, bus, message.arbitration_id & ID_MASK | EXTENDED * extended, data, flags)


def _hand_over(reading: Reading, sink: Sink) -> None:
    if len(reading.frames):
        if _talks_unasked(reading.frames):
            sink.note_activity()
        sink.add_frames(reading.frames)
    for counter, amount in (
        ("frames_seen", reading.dropped),  # by the kernel, so that seen is stored plus counted
        ("frames_dropped", reading.dropped),
        ("can_error_frames", reading.error_frames),
    ):
        if amount:
            sink.count(counter, amount)
    if reading.bus_off:
        sink.count("can_bus_off")
        raise OdolakeError("the controller went bus-off; check the bit rate and the wiring")


def _talks_unasked(frames: Frames) -> bool:
    """Diagnostic frames do not count, or the poller's own probe would look like a waking car."""
    ids = frames.can_id
    diagnostic = (ids >> 8 == 7) | (ids >> 17 == (EXTENDED | 0x18DA_0000) >> 17)
    return not diagnostic.all()
