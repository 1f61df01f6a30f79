"""A file of any format that we read, as a run of batches."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from odolake_collector.importers.chunks import with_context
from odolake_collector.importers.exports import Export, ReadOptions, canedge_message, open_export
from odolake_collector.importers.find import Found
from odolake_collector.vault import NamedSignal
from odolake_dbc.logs import CanLog, NotCanLogError, content_id, open_log
from odolake_dbc.roles.suspects import like_degrees
from odolake_dbc.series import series_of_samples
from odolake_wire.batch import Batch
from odolake_wire.messages import STREAM_BYTES
from odolake_wire.samples import Name

_HEAD_RECORDS = 32


class Recording:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._file: CanLog | Export
        try:
            self._file = open_log(path, options.start_us, options.zone)
        except NotCanLogError:
            self._file = open_export(path, options)
        self.format = self._file.format

    @property
    def skipped(self) -> Counter[str]:
        return self._file.skipped

    @property
    def notes(self) -> list[str]:
        if isinstance(self._file, Export):
            return self._file.notes
        return [self._file.time_note] if self._file.time_note else []

    @property
    def vehicles(self) -> tuple[str | None, list[str]]:
        """The column that tells vehicles apart, if there is one, and its values."""
        if isinstance(self._file, Export):
            return self._file.vehicle_column, self._file.vehicles
        return None, []

    def progress(self) -> float:
        return self._file.progress()

    def batches(self) -> Iterator[tuple[Batch, list[NamedSignal]]]:
        """Each batch, with the already decoded signals that it holds."""
        if isinstance(self._file, CanLog):
            yield from ((Batch(frames), []) for frames in with_context(self._file))
            return
        for samples in self._file.chunks():
            units = self._file.units
            named = [
                NamedSignal(
                    **name._asdict(),
                    unit=units[name],
                    like_degrees=like_degrees(units[name], each.value),
                )
                for each in series_of_samples(samples)
                if (name := Name(each.source, each.message, each.signal)) in units
            ]
            yield Batch(samples=samples), named


def options_for(found: Found, options: ReadOptions) -> ReadOptions:
    return replace(options, name=found.name, message=canedge_message(_absolute(found)))


def stream_of(path: Path, options: ReadOptions) -> bytes:
    """By content, and the same as `odolake-agent run --replay` gives a CAN log."""
    content = content_id(path)
    if not (options.message or options.where):
        return content
    chosen = repr((options.message, sorted(options.where))).encode()
    return hashlib.sha256(content + chosen).digest()[:STREAM_BYTES]


def head_of(first: Batch) -> bytes:
    """A recording's first records with their times. They are the same however it was saved, and
    stay the same as it grows."""
    samples = first.samples
    times_us = np.unique(samples.time_us)[:_HEAD_RECORDS]
    early = sorted(samples.take(np.isin(samples.time_us, times_us)).rows())
    return repr((first.frames.take(slice(_HEAD_RECORDS)).rows(), early)).encode()


def _absolute(found: Found) -> str:
    return found.location if "://" in found.location else str(Path(found.location).absolute())
