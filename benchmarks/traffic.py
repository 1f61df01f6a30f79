"""Seeded CAN traffic for any DBC: each message at its own rate, on each multiplexed page."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cantools
import numpy as np

import odolake_dbc
from benchmarks.recordings import START_US, mended
from odolake_wire.frames import EXTENDED, FD, Frames
from tests.parts import RECORDINGS

_RATES_HZ = (100, 50, 20, 10, 10, 5, 1)
_CHANGES = (0, 0, 0, 0.01, 0.01, 0.2, 1)  # the share of frames in which a byte moves
_ONE_VALUE_PIDS = {0x04: 1, 0x05: 1, 0x0B: 1, 0x0C: 2, 0x0D: 1, 0x10: 2, 0x11: 1, 0x2F: 1, 0x5E: 2}


def on_one_bus(time_us, can_id, length, data):
    flags = np.where(length > 8, FD, 0).astype(np.uint8)
    bus, can_id = np.zeros(len(time_us), np.uint8), can_id.astype(np.uint32)
    return Frames(("can0",), time_us, bus, can_id, flags, length.astype(np.uint8), data)


@dataclass(frozen=True)
class Traffic:
    dbc: Path
    length: int = 8  # only the messages of this many bytes are sent
    bits: int = 0xFF  # of each byte, those that may be set
    suits: Callable = lambda message: True

    @cached_property
    def messages(self):
        """Up to 100, without those whose values a double may not hold."""
        known = cantools.database.load_string(mended(self.dbc), "dbc", strict=False).messages
        plain = [
            message
            for message in known
            if message.length == self.length
            and message.signals
            and self.suits(message)
            and not any(signal.is_float or signal.length > 52 for signal in message.signals)
        ]
        return sorted(plain, key=lambda message: not message.is_multiplexed())[:100]

    def frames(self, count):
        random = np.random.default_rng(0)
        rates_hz = random.choice(_RATES_HZ, len(self.messages))
        seconds, parts = count / rates_hz.sum() + 1, []
        for message, rate_hz in zip(self.messages, rates_hz, strict=True):
            sent = int(seconds * rate_hz) + 1
            time_us = START_US + ((np.arange(sent) + random.random()) * 1e6 / rate_hz).astype(int)
            time_us += random.integers(0, 300, sent)
            can_id = message.frame_id | EXTENDED * message.is_extended_frame
            columns = np.full(sent, can_id), np.full(sent, self.length)
            parts.append(on_one_bus(time_us, *columns, self._payloads(message, sent, random)))
        frames = Frames.concat(parts)
        return frames.take(frames.time_us.argsort(kind="stable")[:count])

    def _payloads(self, message, count, random):
        shape = count, self.length
        moves = random.random(shape, np.float32) < random.choice(_CHANGES, self.length)
        steps = random.integers(-3, 4, shape, np.int8) * moves
        steps[0] = random.integers(-128, 128, self.length)
        data = steps.cumsum(axis=0, dtype=np.int8).view(np.uint8) & self.bits
        pages = list(_pages(message.signal_tree))
        for number, page in enumerate(pages):
            rows = data[number :: len(pages)]
            for name, value in page.items():
                for place, bit in enumerate(_bits(message.get_signal_by_name(name))):
                    rows[:, bit // 8] &= 0xFF ^ 1 << bit % 8
                    rows[:, bit // 8] |= (value >> place & 1) << bit % 8
        return data


def _pages(tree):
    """The values of the multiplexers that choose each page."""
    pages = [{}]
    for branch in (each for each in tree if isinstance(each, dict)):
        for name, below in branch.items():
            chosen = [{name: value, **page} for value in below for page in _pages(below[value])]
            pages = [page | more for page in pages for more in chosen]
    return pages


def _bits(signal):
    """Where its bits lie, the lowest first."""
    if signal.byte_order == "little_endian":
        return range(signal.start, signal.start + signal.length)
    return [((signal.start ^ 7) + step) ^ 7 for step in reversed(range(signal.length))]


def _suits_all_peers(message):
    """cantools refuses signals that overlap, and asammdf does not scale a value that has a name."""
    bits = [bit for signal in message.signals for bit in _bits(signal)]
    scaled = (signal for signal in message.signals if (signal.scale, signal.offset) != (1, 0))
    return len(set(bits)) == len(bits) and not any(signal.choices for signal in scaled)


@dataclass(frozen=True)
class ObdReplies:
    """An engine that is polled 50 times a second. Only the peer needs the DBC."""

    dbc: Path = RECORDINGS / "dbc/css_obd2/OBD-v4.4.dbc"

    def frames(self, count):
        random, data = np.random.default_rng(0), np.zeros((count, 8), np.uint8)
        pid, size = (
            np.resize(column, count) for column in zip(*_ONE_VALUE_PIDS.items(), strict=True)
        )
        data[:, 0], data[:, 1], data[:, 2] = 2 + size, 0x41, pid
        data[:, 3] = 80 + 60 * np.sin(np.arange(count) / 3000 + pid)
        data[:, 4] = random.integers(0, 256, count) * (size == 2)
        time_us = START_US + np.arange(count) * 20_000 + random.integers(0, 3000, count)
        return on_one_bus(time_us, np.full(count, 0x7E8), np.full(count, 8), data)


VOLKSWAGEN = Traffic(RECORDINGS / "dbc/opendbc/vw_mqb.dbc", suits=_suits_all_peers)
MULTIPLEXED = Traffic(RECORDINGS / "dbc/model3dbc/Model3CAN.dbc")
CAN_FD = Traffic(RECORDINGS / "dbc/opendbc/FORD_CADS_64.dbc", length=64)
# With every other bit clear, no parameter says "error" or "not available".
J1939 = Traffic(next(Path(odolake_dbc.__file__).parent.rglob("fms.dbc")), bits=0x55)
OBD = ObdReplies()
