"""Rate limits and on-change. The result does not depend on where the batches are cut."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_agent.profile.treatment import Treatments, kinds_of
from odolake_wire.frames import Frames
from odolake_wire.names import GNSS_SOURCE
from odolake_wire.samples import Samples

_MOST_REMEMBERED = 4096  # one that is forgotten is only kept once more than it need be
_SPREAD = np.uint64(0x9E37_79B9_7F4A_7C15)


class FrameThinner:
    """Time is cut into slots, and a message's first frame in each is a candidate. Under on-change
    it is kept if it differs from the candidate before, or is the first of a longer slot.

    Each page of a multiplexed message counts apart, or a limit could hit the same one each time.
    """

    def __init__(self, treatments: Treatments, unchanged_every_s: float) -> None:
        self._treatments = treatments
        self._unchanged_us = round(unchanged_every_s * 1e6)
        self._last = Frames.of()  # each message's last candidate

    def kept(self, frames: Frames, treatment: NDArray[Any]) -> NDArray[np.bool_]:
        kept: NDArray[np.bool_] = treatment["keep"].copy()
        limited = np.flatnonzero((treatment["every_us"] > 0) | treatment["on_change"])
        if len(limited):
            kept[limited] = self._thin(frames.take(limited))
        return kept

    def _thin(self, new: Frames) -> NDArray[np.bool_]:
        frames, old = Frames.concat([self._last, new]), len(self._last)
        treatment, words = self._treatments.of(frames), frames.data.view("<u8")
        page = (words[:, 0] & treatment["page_bits"]) * _SPREAD
        key = page ^ kinds_of(frames) * _SPREAD * _SPREAD
        rows = key.argsort(kind="stable")
        slot = frames.time_us // np.maximum(treatment["every_us"], 1)
        rows = rows[_changes(key[rows]) | _changes(slot[rows]) | (treatment["every_us"][rows] == 0)]

        first = _changes(key[rows])
        news = first | ~treatment["on_change"][rows] | _changes(frames.length[rows])
        news |= _changes(frames.time_us[rows] // self._unchanged_us)
        news[1:] |= (words[rows[1:]] != words[rows[:-1]]).any(axis=1)
        self._last = frames.take(np.sort(rows[np.roll(first, -1)])[-_MOST_REMEMBERED:])
        kept = np.zeros(len(frames), np.bool_)
        kept[rows[news]] = True
        return kept[old:]


class FixThinner:
    """Keeps all values of the first fix in each slot."""

    def __init__(self, every_s: float) -> None:
        self._every_us = round(every_s * 1e6)
        self._last_us = -(2**62)

    def thinned(self, samples: Samples) -> Samples:
        if not (self._every_us and len(samples)):
            return samples
        of_fix = np.array([name.source == GNSS_SOURCE for name in samples.names])[samples.name]
        times_us = np.append(self._last_us, np.unique(samples.time_us[of_fix]))
        self._last_us = int(times_us[-1])
        firsts_us = times_us[1:][_changes(times_us // self._every_us)[1:]]
        return samples.take(~of_fix | np.isin(samples.time_us, firsts_us))


def _changes(column: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(True, column[1:] != column[:-1])
