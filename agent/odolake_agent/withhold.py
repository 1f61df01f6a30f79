"""Under `location = "none"`, takes positions out before anything is stored."""

import numpy as np

from odolake_dbc.j1939.ids import TRANSPORT_CONTROL, TRANSPORT_DATA, pgn_of
from odolake_wire import names
from odolake_wire.agent_config import AgentConfig
from odolake_wire.frames import EXTENDED, Frames
from odolake_wire.obd_config import marked
from odolake_wire.samples import Samples

_POSITION_SIGNALS = {names.LATITUDE, names.LONGITUDE, names.HEADING, names.ALTITUDE}
POSITION_PGN = 0xFEF3  # a position on any J1939 bus, whatever the DBCs know
# J1939's transport and extended transport: each one's management PGN, and the data PGN it governs.
_TRANSPORTS = {TRANSPORT_CONTROL: TRANSPORT_DATA, 0xC800: 0xC700}
_ANNOUNCEMENTS = (0x10, 0x14, 0x20)  # request to send, its extended form, and broadcast


class Withholder:
    def __init__(self, config: AgentConfig) -> None:
        self._active = config.location == "none"
        self._ids = list(map(marked, config.withheld_ids))
        self._pgns = [POSITION_PGN, *config.withheld_pgns]
        self._harmless: set[tuple[str, int, int]] = set()  # transfers by bus, PGN and addresses

    def samples(self, samples: Samples) -> Samples:
        if not self._active:
            return samples
        kept = np.array([name.signal not in _POSITION_SIGNALS for name in samples.names], np.bool_)
        return samples.take(kept[samples.name])

    def frames(self, frames: Frames) -> Frames:
        if not self._active:
            return frames
        pgn = np.where(frames.can_id >= EXTENDED, pgn_of(frames.can_id.astype(np.int64)), -1)
        withheld = np.isin(frames.can_id, self._ids) | np.isin(pgn, self._pgns)
        # A long message travels under the transport's PGN. Data whose announcement was not seen
        # might be anything, and is withheld too.
        for row in np.flatnonzero(np.isin(pgn, [*_TRANSPORTS, *_TRANSPORTS.values()])).tolist():
            own, data = int(pgn[row]), frames.data[row].tobytes()
            addresses = int(frames.can_id[row]) & 0xFFFF
            transfer = frames.buses[frames.bus[row]], _TRANSPORTS.get(own, own), addresses
            if own not in _TRANSPORTS:
                withheld[row] |= transfer not in self._harmless
            elif int.from_bytes(data[5:8], "little") in self._pgns:
                withheld[row] = True
                self._harmless.discard(transfer)
            elif data[0] in _ANNOUNCEMENTS:
                self._harmless.add(transfer)
        return frames.take(~withheld)
