"""The unit that is spooled, sent, acknowledged and committed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from odolake_wire.frames import Frames
from odolake_wire.samples import Samples

BATCH_SPAN_US = 5_000_000

# The times that a batch may carry once dated: 1990 to 2100.
EARLIEST_US = 631_152_000_000_000
LATEST_US = 4_102_444_800_000_000


@dataclass(frozen=True, eq=False)
class Batch:
    """What one vehicle said over a few seconds. It decodes without any other batch."""

    frames: Frames = field(default_factory=Frames.of)
    samples: Samples = field(default_factory=Samples.of)
    resolution_us: int = 1  # times are rounded down to a multiple of this when packed
    profile_version: int = 0
    vin: str | None = None

    def __len__(self) -> int:
        return len(self.frames) + len(self.samples)

    def span_us(self) -> tuple[int, int]:
        """The first and the last time of a batch that is not empty."""
        return self._span_us

    @cached_property
    def _span_us(self) -> tuple[int, int]:
        times = np.concatenate([self.frames.time_us, self.samples.time_us])
        return int(times[times.argmin()]), int(times[times.argmax()])  # quicker than min and max

    def shifted(self, offset_us: int) -> Self:
        if not offset_us:
            return self
        frames, samples = self.frames.shifted(offset_us), self.samples.shifted(offset_us)
        return type(self)(frames, samples, self.resolution_us, self.profile_version, self.vin)
