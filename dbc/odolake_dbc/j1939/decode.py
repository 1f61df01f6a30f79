"""The J1939 frames of one bus to series."""

from collections.abc import Iterator, Sequence

import numpy as np

from odolake_dbc.bus import Bus
from odolake_dbc.j1939 import transport
from odolake_dbc.j1939.ids import DM1, is_transport, pgn_of, sender_of
from odolake_dbc.j1939.values import active_faults, available
from odolake_dbc.layout import Message
from odolake_dbc.reading import Reading
from odolake_dbc.series import Origin, Series, Tally, groups
from odolake_dbc.transfers import Index, Transfers, classic, without_context
from odolake_wire.frames import EXTENDED, Frames

_NMEA_2000_PGNS = range(0x1ED00, 0x20000)


def decode_j1939(
    bus: Bus, frames: Frames, origin: Origin, by_id: Sequence[tuple[int, Index]], tally: Tally
) -> Iterator[Series]:
    # A message can come at several priorities, to several receivers, and in a frame or a transfer.
    messages: dict[tuple[int, int], tuple[Message, list[Transfers]]] = {}
    faults: dict[int, list[Transfers]] = {}
    for can_id, transfers in [
        *_in_frames(bus, frames, by_id, tally),
        *_transported(bus, frames, origin, by_id, tally),
    ]:
        sender = sender_of(can_id)
        if message := bus.j1939_message(can_id):
            messages.setdefault((sender, message.can_id), (message, []))[1].append(transfers)
        if pgn_of(can_id) == DM1:
            faults.setdefault(sender, []).append(transfers)

    def reading(sender: int) -> Reading:
        return Reading(f"{bus.name}/{sender:02X}", frames, origin, tally)

    for (sender, _), (message, parts) in messages.items():
        yield from reading(sender).signals(message, Transfers.merge(parts), available)
    for sender, parts in faults.items():
        yield from active_faults(reading(sender), Transfers.merge(parts))


def _in_frames(
    bus: Bus, frames: Frames, by_id: Sequence[tuple[int, Index]], tally: Tally
) -> Iterator[tuple[int, Transfers]]:
    for can_id, rows in by_id:
        if is_transport(can_id):
            continue
        rows = known = without_context(frames, rows)
        if not _knows(bus, can_id) or _fast_packet(bus, can_id):
            known = rows[:0]
        elif pgn_of(can_id) not in bus.by_pgn:
            # With no DBC of the user's to vouch for it, only a frame of J1939's own size is one.
            known = rows[(frames.length[rows] == 8) & classic(frames, rows)]
        if len(known) < len(rows):
            tally.unknown[bus.name, can_id] += len(rows) - len(known)
        if len(known):
            yield can_id, Transfers.of_frames(frames, known)


def _transported(
    bus: Bus, frames: Frames, origin: Origin, by_id: Sequence[tuple[int, Index]], tally: Tally
) -> Iterator[tuple[int, Transfers]]:
    """Each with the id that it would have had in a single frame."""
    carriers = [rows for can_id, rows in by_id if is_transport(can_id)]
    if not carriers:
        return
    for received in transport.receive(frames, origin, np.sort(np.concatenate(carriers))):
        tally.skip("broken_transfer", received.broken)
        pgns = transport.announced_pgns(frames, received.first_row)
        order, parts = groups(pgns)
        for part in parts:
            own = received.transfers.take(order[part])
            addresses = int(frames.can_id[own.row[0]]) & 0xFFFF
            can_id = EXTENDED | int(pgns[order[part.start]]) << 8
            can_id |= (
                addresses if pgn_of(can_id | addresses) == pgn_of(can_id) else addresses & 0xFF
            )
            own = own.take(own.length > 0).without_context(frames)
            if not _knows(bus, can_id):
                tally.skip("unknown_pgn", len(own))
            elif len(own):
                yield can_id, own


def _fast_packet(bus: Bus, can_id: int) -> bool:
    """NMEA 2000 spreads a long message over frames of its own id, which odolake does not join."""
    message = bus.j1939_message(can_id)
    return pgn_of(can_id) in _NMEA_2000_PGNS and message is not None and message.length > 8


def _knows(bus: Bus, can_id: int) -> bool:
    return pgn_of(can_id) == DM1 or bus.j1939_message(can_id) is not None
