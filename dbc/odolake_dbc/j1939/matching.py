"""Which message of a DBC a J1939 id means."""

from collections.abc import Sequence
from functools import cache

from odolake_dbc.j1939.ids import ANY_SENDER, STANDARD_BROADCASTS, pgn_of, sender_of
from odolake_dbc.layout import Message
from odolake_dbc.shipped import fms_database
from odolake_wire.frames import EXTENDED


def is_j1939(message: Message) -> bool:
    """Many J1939 DBCs lack the attribute that says so. The null address as the sender of a
    broadcast, or a standard PGN under its standard name, says it as well."""
    if not message.can_id & EXTENDED or message.j1939:
        return bool(message.can_id & EXTENDED)
    pgn = pgn_of(message.can_id)
    if 0xF000 <= pgn <= 0xFFFF and sender_of(message.can_id) == ANY_SENDER:
        return True
    standard = fms_message(pgn)
    return standard is not None and message.name.upper().startswith(standard.name.rstrip("1"))


def best_match(candidates: Sequence[Message], can_id: int) -> Message | None:
    """Of the messages of one PGN, listed best first, the one for this sender and receiver."""

    def closeness(message: Message) -> tuple[bool, bool, bool]:
        differs = message.can_id ^ can_id
        for_all = sender_of(message.can_id) == ANY_SENDER
        return not differs & 0xFF, not differs & 0xFF00, for_all

    best = max(candidates, key=closeness)
    own_sender, _, for_all = closeness(best)
    # Each sender gives a proprietary PGN its own meaning. A DBC that tells senders apart shows it.
    proprietary = pgn_of(can_id) >> 8 & 0xFF in (0xEF, 0xFF)
    senders = {sender_of(message.can_id) for message in candidates}
    return None if proprietary and len(senders) > 1 and not (own_sender or for_all) else best


def fms_message(pgn: int) -> Message | None:
    """Other makers' 29-bit ids are turned away without loading the DBC."""
    return _fms_messages().get(pgn) if pgn in STANDARD_BROADCASTS else None


@cache
def _fms_messages() -> dict[int, Message]:
    return {pgn_of(message.can_id): message for message in fms_database().messages}
