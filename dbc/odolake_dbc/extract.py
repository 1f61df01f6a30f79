"""The signals of one message, taken from many payloads at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.layout import Message, Signal
from odolake_dbc.series import Origin, Series, Tally
from odolake_dbc.transfers import Index, Transfers
from odolake_wire.frames import Frames

_EXACT = 2**53  # a double holds every whole number up to here

# Which raw values of a signal are readings, where a protocol sets some aside; None if all are.
Availability = Callable[[Signal, NDArray[Any]], NDArray[np.bool_] | None]


@dataclass(frozen=True, eq=False)
class Payloads:
    """Frames or reassembled transfers of one message from one source."""

    time_us: NDArray[np.int64]
    origin: Origin
    length: NDArray[Any]
    data: NDArray[np.uint8]  # (n, width)
    _words: dict[tuple[int, bool], NDArray[np.uint64]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.time_us)

    @classmethod
    def of_frames(cls, frames: Frames, origin: Origin, rows: Index) -> Self:
        data = frames.data.take(rows, axis=0)
        return cls(frames.time_us.take(rows), origin.take(rows), frames.length.take(rows), data)

    @classmethod
    def of_transfers(
        cls, frames: Frames, origin: Origin, transfers: Transfers, message: Message
    ) -> Self:
        """Only as many bytes as `message` has signals in."""
        needed = max((signal.bytes_needed for signal in message.signals), default=1)
        width = min(needed, int(transfers.length.max(initial=1)))
        data = transfers.matrix(-(-width // 8) * 8)
        rows = transfers.row
        return cls(frames.time_us.take(rows), origin.take(rows), transfers.length, data)

    def take(self, keep: NDArray[np.bool_]) -> Self:
        rows = np.flatnonzero(keep)
        if len(rows) == len(self):
            return self
        data = self.data.take(rows, axis=0)
        return type(self)(self.time_us[rows], self.origin[rows], self.length[rows], data)

    def words(self, first_byte: int, big_endian: bool) -> NDArray[np.uint64]:
        """Eight bytes of each payload as one number; bytes past the end read as zero."""
        key = first_byte, big_endian
        if key not in self._words:
            window = self.data[:, first_byte : first_byte + 8]
            if window.shape[1] < 8:
                window = np.pad(window, ((0, 0), (0, 8 - window.shape[1])))
            words = window.view(">u8" if big_endian else "<u8")[:, 0]
            self._words[key] = np.ascontiguousarray(words, np.uint64)
        return self._words[key]


def decode_message(
    source: str,
    message: Message,
    payloads: Payloads,
    tally: Tally,
    available: Availability | None = None,
) -> Iterator[Series]:
    """Gives the signals that are present and fit; counts the rest."""
    children: dict[str | None, dict[tuple[int, ...], list[Signal]]] = {}
    for signal in message.signals:
        values = signal.multiplexer_values if signal.multiplexer else ()
        children.setdefault(signal.multiplexer, {}).setdefault(values, []).append(signal)

    def walk(signals: list[Signal], present: Payloads) -> Iterator[Series]:
        shortest = int(present.length.min())
        for signal in signals:
            fitting = present
            if signal.bytes_needed > shortest:
                fitting = present.take(present.length >= signal.bytes_needed)
                tally.skipped["short_frame"] += len(present) - len(fitting)
                if not len(fitting):
                    continue
            raw = raw_values(signal, fitting)
            readings = available(signal, raw) if available else None
            if readings is None or readings.all():
                series = _scaled(source, message, signal, raw, fitting, tally)
            else:
                tally.skipped["not_available"] += len(raw) - int(readings.sum())
                kept = fitting.take(readings)
                series = _scaled(source, message, signal, raw[readings], kept, tally)
            if len(series):
                yield series
            if signal.name in children:
                yield from branches(signal, raw, fitting)

    def branches(signal: Signal, raw: NDArray[Any], present: Payloads) -> Iterator[Series]:
        seen = np.unique_counts(raw)
        counts = dict(zip(seen.values.tolist(), seen.counts.tolist(), strict=True))
        known = set(signal.choices).union(*children[signal.name])
        if unknown := sum(count for value, count in counts.items() if value not in known):
            tally.skipped["unknown_multiplexer"] += unknown
        for values, signals in children[signal.name].items():
            if wanted := [value for value in values if value in counts]:
                chosen = raw == wanted[0] if len(wanted) == 1 else np.isin(raw, wanted)
                yield from walk(signals, present.take(chosen))

    if len(payloads):
        yield from walk(children.get(None, {}).get((), []), payloads)


def raw_values(signal: Signal, payloads: Payloads) -> NDArray[Any]:
    """The signal's bits as int64, or as uint64 if it is unsigned and fills all 64."""
    first, length, big = signal.first_bit, signal.length, signal.big_endian
    byte = first // 64 * 8  # a window that neighbouring signals share...
    if first + length > 8 * byte + 64:
        byte = first // 8  # ...or one of its own
    skip = first - 8 * byte
    words: NDArray[Any] = payloads.words(byte, big)
    if skip + length > 64:  # it touches nine bytes
        following = payloads.words(byte + 8, big)
        if big:
            words = (words << skip) | (following >> (64 - skip))
        else:
            words = (words >> skip) | (following << (64 - skip))
        skip = 0
    top = words << (skip if big else 64 - skip - length)
    raw: NDArray[Any] = top.view(np.int64) if signal.signed else top
    raw >>= 64 - length
    return raw if length == 64 else raw.view(np.int64)


def _scaled(
    source: str, message: Message, signal: Signal, raw: NDArray[Any], of: Payloads, tally: Tally
) -> Series:
    with np.errstate(all="ignore"):
        if signal.floating:
            size = signal.length // 8
            value = raw.astype(f"u{size}").view(f"f{size}").astype(np.float64)
        else:
            value = raw.astype(np.float64)
        if signal.scale != 1:
            value *= signal.scale
        if signal.offset:
            value += signal.offset
    series = Series(source, message.name, signal.name, of.time_us, value, of.origin)
    if signal.floating:
        keep, counter, key = np.isfinite(value), tally.skipped, "not_available"
    elif (limit := _largest_exact_raw(signal)) < 2**signal.length:
        keep = (raw <= limit) & (raw >= -limit)
        counter, key = tally.too_wide, f"{message.name}.{signal.name}"
    else:
        return series
    if keep.all():
        return series
    counter[key] += len(keep) - int(keep.sum())
    return series.take(keep)


def _largest_exact_raw(signal: Signal) -> int:
    """Past this a double would round the raw value, or the whole number that it is scaled to."""
    if signal.scale and signal.scale % 1 == 0 and signal.offset % 1 == 0:
        return (_EXACT - abs(int(signal.offset))) // abs(int(signal.scale))
    return _EXACT
