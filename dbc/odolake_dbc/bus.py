"""What the DBCs say about one bus: what each id means there, and which protocols it carries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from odolake_dbc.j1939.ids import pgn_of
from odolake_dbc.j1939.matching import best_match, fms_message, is_j1939
from odolake_dbc.layout import BusDatabase, Message
from odolake_dbc.obd.ids import is_reply, is_request
from odolake_dbc.obd.makers import Described, described
from odolake_wire.frames import EXTENDED


@dataclass(frozen=True)
class Bus:
    name: str
    by_id: Mapping[int, Message]  # all but J1939's
    replies: Mapping[int, Described]  # those of them that travel by ISO-TP
    by_pgn: Mapping[int, Sequence[Message]]  # best first
    fms: bool  # nothing shows that its 29-bit ids are anything but J1939

    @classmethod
    def of(cls, name: str, databases: Sequence[BusDatabase]) -> Self:
        """Of two DBCs that know an id or a PGN, one given for this bus wins over one given for
        every bus; otherwise the later one does."""
        by_id: dict[int, Message] = {}
        by_pgn: dict[int, list[Message]] = {}
        serving = [each.database for bus in (None, name) for each in databases if each.bus == bus]
        for database in serving:
            own: dict[int, list[Message]] = {}
            for message in database.messages:
                if is_j1939(message) and not is_reply(message.can_id):
                    own.setdefault(pgn_of(message.can_id), []).insert(0, message)
                    by_id.pop(message.can_id, None)
                else:
                    by_id[message.can_id] = message
            by_pgn |= own
        replies = {each.message.can_id: each for each in map(described, by_id.values()) if each}
        foreign = any(
            can_id & EXTENDED and not (is_reply(can_id) or is_request(can_id)) for can_id in by_id
        )
        return cls(name, by_id, replies, by_pgn, fms=not foreign)

    @property
    def carries_j1939(self) -> bool:
        return self.fms or bool(self.by_pgn)

    def j1939_message(self, can_id: int) -> Message | None:
        pgn = pgn_of(can_id)
        if pgn in self.by_pgn:
            return best_match(self.by_pgn[pgn], can_id)
        return fms_message(pgn) if self.fms else None
