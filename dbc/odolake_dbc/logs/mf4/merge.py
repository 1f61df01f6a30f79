"""Frames that a file keeps in separate groups, back in the order in which they arrived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from odolake_wire.frames import Frames

_NEVER = np.iinfo(np.int64).max


@dataclass
class _Run:
    pieces: Iterator[Frames]
    held: Frames = field(default_factory=Frames.of)
    # The latest time so far at each held frame, which keeps a group's own order if its times fall.
    keys: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    reached_us: int = -_NEVER

    def read_on(self) -> None:
        piece = next(self.pieces, None)
        if piece is None:
            self.reached_us = _NEVER
            return
        keys = np.maximum(np.maximum.accumulate(piece.time_us), self.reached_us)
        self.held = Frames.concat([self.held, piece])
        self.keys = np.concatenate([self.keys, keys])
        self.reached_us = int(keys[-1])

    def before(self, time_us: int) -> tuple[Frames, NDArray[np.int64]]:
        count = int(self.keys.searchsorted(time_us))
        taken = self.held.take(slice(count)), self.keys[:count]
        self.held, self.keys = self.held.take(slice(count, None)), self.keys[count:]
        return taken


def merged(groups: Sequence[Iterator[Frames]]) -> Iterator[Frames]:
    runs = [_Run(filter(len, group)) for group in groups]
    while runs:
        if len(runs) == 1:
            yield runs[0].held
            yield from runs[0].pieces
            return
        # Every run that is behind reads on, so that many small groups take few rounds.
        horizon_us = min(run.reached_us for run in runs)
        typical = max(len(run.held) for run in runs) // 4
        for run in runs:
            if run.reached_us == horizon_us or len(run.held) < typical:
                run.read_on()
        horizon_us = min(run.reached_us for run in runs)
        parts = [part for run in runs if len((part := run.before(horizon_us))[0])]
        if len(parts) > 1:
            order = np.concatenate([keys for _, keys in parts]).argsort(kind="stable")
            yield Frames.concat([frames for frames, _ in parts]).take(order)
        elif parts:
            yield parts[0][0]
        runs = [run for run in runs if len(run.held) or run.reached_us != _NEVER]
