"""Reads a SocketCAN socket in bulk: one system call fills numpy buffers with many frames."""

import ctypes
import errno
import os
import socket
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from odolake_agent.clock import SystemTime
from odolake_wire.frames import EXTENDED, FD, ID_MASK, REMOTE, Frames

SLOTS = 2048
_SO_RCVBUFFORCE, _SO_TIMESTAMPNS, _SO_RXQ_OVFL = 33, 35, 40
_RECEIVE_BYTES = 8_000_000
_BYTES_PER_SECOND = 9000 * 1000  # what a saturated 1 Mbit/s bus takes of the receive buffer
_REMOTE_ID, _ERROR_ID, _BUS_OFF = 0x4000_0000, 0x2000_0000, 0x40
_CLASSIC_BYTES = 16
_STEP_US = 2000  # a change in the wall clock's offset above this is a step, not noise

# The kernel's structures. "P" and "L" follow the machine's word size, as they do in C.
_FRAME = np.dtype([("id", "u4"), ("length", "u1"), ("flags", "u1"), ("", "u2"), ("data", "u1", 64)])
_CMSG = np.dtype([("size", "L"), ("level", "i"), ("type", "i")], align=True)
_CONTROL = np.dtype(
    [("stamp", _CMSG), ("s", "L"), ("ns", "L"), ("overflow", _CMSG), ("drops", "u4")], align=True
)
_MSGHDR = np.dtype(
    [
        *[("name", "P"), ("name_size", "u4"), ("iov", "P"), ("iov_count", "L")],
        *[("control", "P"), ("control_size", "L"), ("flags", "i")],
    ],
    align=True,
)
_MMSGHDR = np.dtype([("header", _MSGHDR), ("size", "u4")], align=True)
_KEPT_BYTES = np.tri(65, 64, -1, np.uint8) * np.uint8(0xFF)  # a mask for each length

_recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg
_recvmmsg.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int, ctypes.c_void_p)


@dataclass(frozen=True)
class Reading:
    frames: Frames
    dropped: int = 0  # by the kernel, for want of buffer
    error_frames: int = 0
    bus_off: bool = False


class BulkReader:
    def __init__(self, link: socket.socket, bus: str, system: SystemTime) -> None:
        self._link, self._bus, self._system = link, bus, system
        link.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        link.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        try:
            link.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BYTES)
        except PermissionError:  # then net.core.rmem_max is the most
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BYTES)
        holds_s = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) / _BYTES_PER_SECOND
        self.pause_s = min(max(holds_s / 3, 0.005), 0.1)  # between reads, at which none is dropped

        self._frames, self._control = np.zeros(SLOTS, _FRAME), np.zeros(SLOTS, _CONTROL)
        self._iov = np.full((SLOTS, 2), _FRAME.itemsize, np.uintp)
        self._iov[:, 0] = _addresses(self._frames)
        self._messages = np.zeros(SLOTS, _MMSGHDR)
        self._headers = headers = self._messages["header"]
        headers["iov"], headers["iov_count"] = _addresses(self._iov), 1
        headers["control"], headers["control_size"] = _addresses(self._control), _CONTROL.itemsize
        self._address = self._messages.ctypes.data
        self.filled = 0
        self._drops = 0
        self._offset_us = self._offset_before_us = system.wall_offset_us()
        self._since_us = system.boot_us()

    def fill(self) -> None:
        """Takes what the kernel has, as far as there are slots, without waiting."""
        address = self._address + self.filled * _MMSGHDR.itemsize
        count = _recvmmsg(
            self._link.fileno(), address, SLOTS - self.filled, socket.MSG_DONTWAIT, None
        )
        if count >= 0:
            self.filled += count
        elif (number := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
            raise OSError(number, os.strerror(number))

    def take(self) -> Reading:
        count, self.filled = self.filled, 0
        raw, control = self._frames[:count], self._control[:count]
        time_us = self._on_boot_clock(control["s"].astype(np.int64) * 10**6, control["ns"])
        if not count:
            return Reading(Frames.of())
        dropped = 0
        if self._headers["control_size"][count - 1] > _CONTROL.fields["overflow"][1]:  # type: ignore[index]
            total = int(control["drops"][-1])
            dropped, self._drops = (total - self._drops) % 2**32, total
        self._headers["control_size"][:count] = _CONTROL.itemsize

        ids = raw["id"].copy()
        fd, remote = self._messages["size"][:count] > _CLASSIC_BYTES, ids & _REMOTE_ID != 0
        length = np.minimum(raw["length"], np.where(fd, np.uint8(64), np.uint8(8)))
        flags = ((raw["flags"] & 3) << 1 | FD) * fd | remote * np.uint8(REMOTE)
        width = 64 if length.max() > 8 else 8
        mask = np.ascontiguousarray(_KEPT_BYTES[:, :width]).take(length * ~remote, axis=0)
        data = np.ascontiguousarray(raw["data"][:, :width]) & mask
        bus = np.zeros(count, np.uint8)
        frames = Frames((self._bus,), time_us, bus, ids & (EXTENDED | ID_MASK), flags, length, data)
        errors = ids & _ERROR_ID != 0
        if not errors.any():
            return Reading(frames, dropped)
        bus_off = bool((ids[errors] & _BUS_OFF).any())
        return Reading(frames.take(~errors), dropped, int(errors.sum()), bus_off)

    def _on_boot_clock(
        self, seconds_us: NDArray[np.int64], ns: NDArray[np.uint64]
    ) -> NDArray[np.int64]:
        """The kernel stamps with the wall clock, which may have stepped while a frame waited."""
        wall_us = seconds_us + (ns // 1000).astype(np.int64)
        offset_us, now_us = self._system.wall_offset_us(), self._system.boot_us()
        if abs(offset_us - self._offset_us) > _STEP_US:
            self._offset_before_us, self._offset_us = self._offset_us, offset_us
        time_us = wall_us - self._offset_us
        if self._offset_before_us != self._offset_us:
            before_us = wall_us - self._offset_before_us
            middle_us = (self._since_us + now_us) // 2
            earlier = np.abs(before_us - middle_us) < np.abs(time_us - middle_us)
            time_us = np.where(earlier, before_us, time_us)
            if not earlier.any():
                self._offset_before_us = self._offset_us
        self._since_us = now_us
        return time_us


def _addresses(rows: NDArray[np.generic]) -> NDArray[np.uintp]:
    return np.arange(len(rows), dtype=np.uintp) * np.uintp(rows.strides[0]) + rows.ctypes.data
