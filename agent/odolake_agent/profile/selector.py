"""Applies one profile to batches: each frame goes to one priority class, or is counted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from odolake_agent.packer import BATCH_ROWS
from odolake_agent.profile.lookback import Lookback, Window, within
from odolake_agent.profile.thinning import FixThinner, FrameThinner
from odolake_agent.profile.treatment import Treatments
from odolake_agent.spool.entry import Priority
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from odolake_wire.names import AGENT_SOURCE, TRIGGER
from odolake_wire.profile import Messages, Resolved, Trigger
from odolake_wire.samples import Name, Sample, Samples

if TYPE_CHECKING:
    from odolake_agent.profile.triggers import Faults, Triggers

_LATE_US = 5_000_000  # a source may hand over a frame this long after a later one of another


@dataclass(frozen=True)
class Selection:
    batches: list[tuple[Priority, Batch]]
    counts: Counter[str]


class Selector:
    def __init__(
        self, version: int, resolved: Resolved, faults: "Faults", positions: Sequence[Messages] = ()
    ) -> None:
        self.version, self.profile = version, resolved.profile
        self._treatments = Treatments(resolved, positions)
        self._frames = FrameThinner(self._treatments, self.profile.unchanged_every_s)
        self._fixes = FixThinner(self.profile.gnss_every_s)
        self._lookback = Lookback()
        self._before_us = round(max((t.before_s for t in self.profile.trigger), default=0) * 1e6)
        self._windows: list[Window] = []
        self._triggers: Triggers | None = None
        if self.profile.trigger:  # most gateways need not carry the decoder
            from odolake_agent.profile import triggers

            self._triggers = triggers.Triggers(resolved, faults)

    def select(self, batch: Batch, now_us: int) -> Selection:
        """A frame counts as filtered at once. A trigger that recalls it takes that count back."""
        frames, counts = batch.frames, Counter[str]()
        treatment = self._treatments.of(frames)
        kept = self._frames.kept(frames, treatment)
        urgent = kept & treatment["urgent"]
        fired = self._triggers.fired(batch) if self._triggers else []
        events = self._open_windows(fired, counts)
        counts["frames_filtered"] -= sum(map(len, events))

        # All frames of a transfer go one way, so a kept one stays where its first frame may be.
        eventful = within(frames.time_us, self._windows) & ~urgent
        eventful &= ~(kept & treatment["transported"])
        left_out = ~(kept | eventful)
        counts["frames_filtered"] += int(np.count_nonzero(left_out))
        if self._triggers:
            self._lookback.add(frames.take(left_out), now_us - self._before_us - _LATE_US)
            self._windows = [each for each in self._windows if each[1] > now_us - _LATE_US]

        samples = self._fixes.thinned(batch.samples)
        counts["samples_filtered"] += len(batch.samples) - len(samples)
        marks = Samples.of(Sample(t, Name(AGENT_SOURCE, TRIGGER, by.name), 1) for t, by in fired)
        counts["samples_seen"] += len(marks)
        version, resolution_us = self.version, round(self.profile.resolution_ms * 1000)
        first = Batch(frames.take(urgent), Samples.concat([samples, marks]), 1, version)
        bulk = frames.take(kept & ~urgent & ~eventful)
        event = Frames.concat([*events, frames.take(eventful)])
        parts = (event.take(slice(at, at + BATCH_ROWS)) for at in range(0, len(event), BATCH_ROWS))
        return Selection(
            [
                (Priority.URGENT, first),
                *((Priority.EVENT, Batch(part, profile_version=version)) for part in parts),
                (Priority.BULK, Batch(bulk, resolution_us=resolution_us, profile_version=version)),
            ],
            counts,
        )

    def _open_windows(self, fired: list[tuple[int, Trigger]], counts: Counter[str]) -> list[Frames]:
        windows = [(t - round(by.before_s * 1e6), t + round(by.after_s * 1e6)) for t, by in fired]
        counts["triggers_fired"] += len(windows)
        counts["triggers_cut_short"] += sum(not self._lookback.reaches(t) for t, _ in windows)
        self._windows += windows
        return self._lookback.recall(windows) if windows else []
