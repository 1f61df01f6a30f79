"""Turns the batches of one stream into numbered spool entries that each decode alone."""

import os
from collections.abc import Iterator
from dataclasses import replace

from odolake_agent.spool.entry import Entry, Priority
from odolake_dbc.context import resumed, unfinished
from odolake_wire.batch import Batch
from odolake_wire.codec import MAX_PACKED_BYTES, pack
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.frames import Frames
from odolake_wire.messages import STREAM_BYTES
from odolake_wire.names import AGENT_SOURCE, FRAMES_STORED, HEALTH
from odolake_wire.samples import Name, Sample, Samples

BATCH_ROWS = 20_000  # at the usual 3 to 5 bytes a frame, this packs within the limit
_SPARE_BYTES = 1000  # so that it still fits when packed again under another VIN
_STORED = Name(AGENT_SOURCE, HEALTH, FRAMES_STORED)


class Packer:
    def __init__(self, stream: bytes | None = None, priority: Priority | None = None) -> None:
        """With a priority it is live data, and each batch has a row that counts its frames."""
        self._priority = priority
        self.stream = stream or os.urandom(STREAM_BYTES)
        self._sequence = 0
        self._context = Frames.of()

    def renumber(self) -> None:
        """Carries on, open transfers and all, in a new stream."""
        self.stream, self._sequence = os.urandom(STREAM_BYTES), 0

    def entries(self, batch: Batch) -> Iterator[Entry]:
        """One entry, or several if the batch is past a limit."""
        if not len(batch):
            return
        whole = replace(batch, frames=resumed(self._context, batch.frames))
        if self._priority is not None and len(batch.frames):
            tally = Sample(int(batch.frames.time_us.max()), _STORED, len(batch.frames))
            whole = replace(whole, samples=Samples.concat([batch.samples, Samples.of([tally])]))
        if packed := _pack_within_limits(whole):
            if len(whole.frames):  # a batch of samples alone ends no transfer
                self._context = unfinished(whole.frames)
            self._sequence += 1
            yield Entry(
                *(self.stream, self._sequence - 1, packed, len(batch), batch.span_us()[1]),
                priority=Priority.BULK if self._priority is None else self._priority,
                frames=len(batch.frames),
            )
        elif len(batch) > 1:
            for half in _halves(batch):
                yield from self.entries(half)
        elif len(self._context):  # open transfers that fill a batch by themselves are given up
            self._context = Frames.of()
            yield from self.entries(batch)
        else:
            raise RefusedError(Reason.TOO_LARGE, "one row fills a batch")


def _pack_within_limits(batch: Batch) -> bytes | None:
    try:
        packed = pack(batch)
    except RefusedError:
        return None
    return packed if len(packed) <= MAX_PACKED_BYTES - _SPARE_BYTES else None


def _halves(batch: Batch) -> Iterator[Batch]:
    middle = len(batch) // 2
    frames = min(middle, len(batch.frames))
    for of_frames, of_samples in (
        (slice(frames), slice(middle - frames)),
        (slice(frames, None), slice(middle - frames, None)),
    ):
        yield replace(
            batch, frames=batch.frames.take(of_frames), samples=batch.samples.take(of_samples)
        )
