"""Frames to test with, and a log's frames as rows."""

import random

from odolake_dbc.logs import open_log
from odolake_wire.frames import BITRATE_SWITCH, ERROR_PASSIVE, EXTENDED, FD, REMOTE, Frame, Frames

START_US = 1_715_932_800_000_000  # 2024-05-17 08:00:00 UTC
HOUR_US = 3_600_000_000


def read(path, block_bytes=1 << 22, **options):
    """The rows, and what was skipped."""
    log = open_log(path, **options)
    return Frames.concat(list(log.chunks(block_bytes))).rows(), dict(log.skipped)


def saved(folder, content, name="log"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def traffic(count=300, buses=("1", "2"), fd=True, remote=True, seed=1):
    """Bytes are mostly small, so that they look like record ids and lengths."""
    dice, time_us, rows = random.Random(seed), START_US, []
    for _ in range(count):
        can_id = dice.choice([0x123, EXTENDED | 0x123, 0, 0x7FF, EXTENDED | 0x18FEF1FE])
        flags, length = 0, dice.choice([0, 1, 3, 8, 8, 8])
        if fd and dice.random() < 0.2:
            flags = FD | dice.choice([0, BITRATE_SWITCH]) | dice.choice([0, ERROR_PASSIVE])
            length = dice.choice([0, 8, 12, 64])
        elif remote and dice.random() < 0.1:
            flags, length = REMOTE, 0
        data = bytes(dice.choice([0, 0, 1, 2, 3, dice.randrange(256)]) for _ in range(length))
        rows.append(Frame(time_us, dice.choice(buses), can_id, data, flags))
        time_us += dice.randrange(1, 5000)
    return rows


def written_by_python_can(writer, rows, channel=lambda bus: int(bus) - 1, stop=True):
    import can

    for row in rows:
        message = can.Message(
            timestamp=row.time_us / 1e6,
            channel=channel(row.bus),
            arbitration_id=row.can_id & ~EXTENDED,
            is_extended_id=row.can_id >= EXTENDED,
            is_remote_frame=bool(row.flags & REMOTE),
            is_fd=bool(row.flags & FD),
            bitrate_switch=bool(row.flags & BITRATE_SWITCH),
            error_state_indicator=bool(row.flags & ERROR_PASSIVE),
            data=row.data,
        )
        writer.on_message_received(message)
    if stop:
        writer.stop()
