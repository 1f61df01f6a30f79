"""One sender's part in one call of the decoder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from odolake_dbc.extract import Availability, Payloads, decode_message
from odolake_dbc.layout import Message
from odolake_dbc.series import Origin, Series, Tally, groups
from odolake_dbc.transfers import Index, Transfers
from odolake_wire.frames import Frames
from odolake_wire.names import DTC_COUNT


@dataclass(frozen=True, eq=False)
class Reading:
    source: str
    frames: Frames
    origin: Origin
    tally: Tally

    def signals(
        self, message: Message, transfers: Transfers, available: Availability | None = None
    ) -> Iterator[Series]:
        payloads = Payloads.of_transfers(self.frames, self.origin, transfers, message)
        return decode_message(self.source, message, payloads, self.tally, available)

    def code_reads(
        self, message: str, rows: Index, read: Index, code: Index, name: Callable[[int], str]
    ) -> Iterator[Series]:
        """A count for each read that ends at one of `rows`, and a row for each of its codes.
        `read` gives each code's place in `rows`. A code listed twice in a read counts once."""
        if len(rows):
            pairs = np.sort(read.astype(np.int64) << 32 | code)
            pairs = pairs[np.diff(pairs, prepend=-1) != 0]
            read, code = pairs >> 32, pairs & 0xFFFF_FFFF
            yield self._series(message, DTC_COUNT, rows, np.bincount(read, minlength=len(rows)))
            yield from self.codes(message, rows[read], code, name)

    def codes(
        self, message: str, rows: Index, code: Index, name: Callable[[int], str]
    ) -> Iterator[Series]:
        order, parts = groups(code)
        for part in parts:
            own = rows[order[part]]
            yield self._series(message, name(int(code[order[part.start]])), own, np.ones_like(own))

    def _series(self, message: str, signal: str, rows: Index, value: Index) -> Series:
        time_us, origin = self.frames.time_us[rows], self.origin[rows]
        return Series(self.source, message, signal, time_us, value.astype(np.float64), origin)
