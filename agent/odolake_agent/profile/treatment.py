"""What a profile means for the frames of each bus and id."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_agent.withhold import POSITION_PGN
from odolake_dbc.j1939.ids import DM1, is_transport, pgn_of
from odolake_dbc.obd.ids import is_reply
from odolake_wire.frames import EXTENDED, Frames
from odolake_wire.obd_config import marked
from odolake_wire.profile import CanRule, Messages, Resolved

TREATMENT = np.dtype(
    [("page_bits", "<u8"), ("every_us", "i8")]
    + [(name, "?") for name in ("keep", "on_change", "urgent", "transported")],
    align=True,
)


def may_hold_faults(can_id: Any) -> Any:
    """Takes one id or an array. No profile leaves these out: the fault history is made of them."""
    dm1 = (can_id >= EXTENDED) & (can_id >> 8 & 0x3FFFF == DM1)
    return is_reply(can_id) | is_transport(can_id) | dm1


def kinds_of(frames: Frames) -> NDArray[np.uint64]:
    return frames.bus.astype(np.uint64) << np.uint64(32) | frames.can_id


def _matcher(messages: Messages) -> Callable[[str, int], bool]:
    ids, pgns = set(map(marked, messages.ids)), set(messages.pgns)

    def fits(bus: str, can_id: int) -> bool:
        listed = can_id in ids or (can_id >= EXTENDED and pgn_of(can_id) in pgns)
        return messages.bus in (None, bus) and (listed or not (ids or pgns))

    return fits


class Treatments:
    def __init__(self, resolved: Resolved, positions: Sequence[Messages]) -> None:
        self._traits = resolved.traits
        self._rules = [(rule, _matcher(rule)) for rule in resolved.profile.can]
        self._positions = [_matcher(each) for each in (Messages(pgns=(POSITION_PGN,)), *positions)]
        self._of = lru_cache(4096)(self._work_out)

    def of(self, frames: Frames) -> NDArray[Any]:
        """A TREATMENT for each frame."""
        kinds = kinds_of(frames)
        distinct = np.sort(np.unique_values(kinds))
        rows = [self._of(frames.buses[k >> 32], k & 0xFFFF_FFFF) for k in distinct.tolist()]
        return np.array(rows, TREATMENT).take(distinct.searchsorted(kinds))

    def _work_out(self, bus: str, can_id: int) -> tuple[int, int, bool, bool, bool, bool]:
        if may_hold_faults(can_id):
            return 0, 0, True, False, True, True
        rule = next((rule for rule, fits in self._rules if fits(bus, can_id)), CanRule())
        urgent = rule.urgent or any(fits(bus, can_id) for fits in self._positions)
        page_bits, thinned = 0, True
        for trait in self._traits:
            if trait.bus in (None, bus) and not (can_id ^ trait.can_id) & trait.id_mask:
                page_bits |= int.from_bytes(trait.page_bits, "little")
                thinned &= not trait.transported
                urgent |= trait.position
        every_us = round(rule.every_s * 1e6) * thinned
        return page_bits, every_us, rule.keep, rule.on_change and thinned, urgent, not thinned
