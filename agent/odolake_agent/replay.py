"""Feeds recordings through the spool and the uplink, in place of the sources."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from odolake_agent.counters import Counters
from odolake_agent.packer import BATCH_ROWS, Packer
from odolake_agent.spool.entry import Entry
from odolake_agent.spool.place import locked, spool_path
from odolake_agent.spool.spool import Spool
from odolake_agent.uplink.uplink import Uplink
from odolake_agent.uplink.window import MAX_BATCHES, MAX_BYTES
from odolake_agent.withhold import Withholder
from odolake_wire.agent_config import AgentConfig
from odolake_wire.batch import BATCH_SPAN_US, Batch
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frames

PATIENCE_S = 600.0
_AHEAD_BATCHES = 4 * MAX_BATCHES
_COMMIT_BATCHES = 32


@dataclass(frozen=True)
class Recording:
    name: str
    stream: bytes  # the same for the same content, so that a second replay doubles nothing
    chunks: Iterable[Frames]


@dataclass
class Replayed:
    frames: int = 0
    batches: int = 0


def replay(
    config: AgentConfig,
    folder: Path,
    recordings: Sequence[Recording],
    stop: threading.Event,
    patience_s: float = PATIENCE_S,
) -> Replayed:
    """Returns once the collector has all of it. `folder` is the configuration file's."""
    path, counters, done = spool_path(config, folder), Counters(), Replayed()
    room = min(config.spool.max_mb * 1e6, 4 * MAX_BYTES)
    with (
        locked(path),
        closing(Spool(path, None, counters)) as spool,
        Uplink(config, folder, spool, counters) as uplink,
    ):

        def wait_for_room(batches: int, size: float) -> None:
            settled, since_s = uplink.settled, time.monotonic()
            while not stop.is_set():
                ready = spool.ready(batches + 1)
                if not ready or (len(ready) <= batches and sum(row[1] for row in ready) <= size):
                    return
                if uplink.settled != settled:
                    settled, since_s = uplink.settled, time.monotonic()
                if time.monotonic() - since_s > patience_s:
                    raise OdolakeError(f"nothing acknowledged in {patience_s:g} s: {uplink.state}")
                stop.wait(0.02)
            raise OdolakeError("stopped before all was acknowledged; run it again to finish")

        for recording in recordings:
            for entries in _commits(entries_of(recording, config), room / 4):
                wait_for_room(_AHEAD_BATCHES, room - sum(len(entry.packed) for entry in entries))
                # A recording is in no counter of frames, so it must not be in the tally either.
                spool.add([replace(entry, rows=0, frames=0) for entry in entries])
                done.frames += sum(entry.rows for entry in entries)
                done.batches += len(entries)
        wait_for_room(0, 0)

    names = {recording.stream: recording.name for recording in recordings}
    if refusals := [
        f"{count} of {names[stream]} ({reason})"
        for (stream, reason), count in uplink.refusals.items()
        if stream in names
    ]:
        raise OdolakeError(f"the collector refused batches: {'; '.join(refusals[:3])}")
    if counters.totals()["spool_damaged"]:
        raise OdolakeError(f"{path} was damaged and is now repaired; run this again to be sure")
    return done


def entries_of(recording: Recording, config: AgentConfig) -> Iterator[Entry]:
    packer, withholder = Packer(recording.stream), Withholder(config)
    for frames in cut(recording.chunks):
        yield from packer.entries(Batch(withholder.frames(frames)))


def cut(chunks: Iterable[Frames]) -> Iterator[Frames]:
    """Batches as a live agent would close them, the same however the reader chunks the file."""
    rest = Frames.of()
    for chunk in chunks:
        rest = Frames.concat([rest, chunk])
        while len(rest):
            time_us = rest.time_us[:BATCH_ROWS]
            past = np.abs(time_us - time_us[0]) >= BATCH_SPAN_US
            end = int(past.argmax()) or BATCH_ROWS
            if end > len(rest):
                break
            yield rest.take(slice(end))
            rest = rest.take(slice(end, None))
    if len(rest):
        yield rest


def _commits(entries: Iterable[Entry], most_bytes: float) -> Iterator[list[Entry]]:
    """Several batches share one synced write."""
    some: list[Entry] = []
    for entry in entries:
        some.append(entry)
        if len(some) == _COMMIT_BATCHES or sum(len(each.packed) for each in some) >= most_bytes:
            yield some
            some = []
    if some:
        yield some
