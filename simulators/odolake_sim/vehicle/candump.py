"""Frames as the log file that `candump -l` writes."""

from pathlib import Path

import numpy as np

from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, FD, REMOTE, Frames, format_id

_CHUNK = 100_000


def write_candump(frames: Frames, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for start in range(0, len(frames), _CHUNK):
            file.writelines(_lines(frames.take(slice(start, start + _CHUNK))))


def _lines(frames: Frames) -> list[str]:
    """Whatever stands between the time and the data is made once for each kind of frame."""
    keys = frames.can_id.astype(np.int64) << 16 | frames.bus.astype(np.int64) << 8 | frames.flags
    middles = {
        key: f") {frames.buses[key >> 8 & 0xFF]} {format_id(key >> 16)}#{_marker(key & 0xFF)}"
        for key in np.unique(keys).tolist()
    }
    digits = frames.data.tobytes().hex().upper()
    starts = np.arange(len(frames)) * 2 * frames.data.shape[1]
    ends = starts + 2 * frames.length * (frames.flags & REMOTE == 0)
    columns = (*np.divmod(frames.time_us, 1_000_000), keys, starts, ends)
    return [
        f"({seconds:010}.{fraction:06}{middles[key]}{digits[start:end]}\n"
        for seconds, fraction, key, start, end in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _marker(flags: int) -> str:
    if flags & FD:
        return f"#{bool(flags & BITRATE_SWITCH) + 2 * bool(flags & ERROR_PASSIVE)}"
    return "R" if flags & REMOTE else ""
