"""`odolake decode`: one CAN log to a file of values, with no home, tenant or privacy policy."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from odolake_collector.convert.output import write_long, write_wide
from odolake_dbc.context import with_context
from odolake_dbc.dbc_file import DbcFile
from odolake_dbc.decoder import Decoded, Decoder
from odolake_dbc.layout import BusDatabase
from odolake_dbc.logs import CanLog, open_log
from odolake_dbc.series import Series, Tally
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import Frames


@dataclass
class Summary:
    format: str
    time_note: str | None
    values: int = 0
    first_us: int = 2**62
    last_us: int = -(2**62)
    tally: Tally = field(default_factory=Tally)


def decode(
    log: str | os.PathLike[str],
    dbcs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    wide: bool = False,
    csv: bool = False,
    start_us: int | None = None,
    zone: str | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Summary:
    """Each of `dbcs` is `[BUS=]FILE`. With `wide`, `out` is a folder with a file for each message.

    Output is Parquet, unless `csv` is set or `out` ends in .csv. It appears whole or not at all.
    """
    source, target = Path(log), Path(out)
    if target.exists() and target.samefile(source):
        raise OdolakeError(f"{target} is the log itself; choose another output")
    opened = open_log(source, start_us, zone, keep_relative=True)
    summary = Summary(opened.format, opened.time_note)
    databases = [DbcFile.read(os.fspath(option)).for_bus for option in dbcs]
    chunks = decoded_chunks(opened, databases, summary, on_progress, by_frame=wide)
    kind = "csv" if csv or target.suffix.lower() == ".csv" else "parquet"
    (write_wide if wide else write_long)(chunks, target, kind)
    return summary


def decoded_chunks(
    log: CanLog,
    databases: Sequence[BusDatabase],
    summary: Summary,
    on_progress: Callable[[float], None] = lambda share: None,
    by_frame: bool = False,
) -> Iterator[list[Series]]:
    """Fills in `summary` as it goes. With `by_frame`, `origin` numbers each value's frame."""
    decoder = Decoder(databases)
    for frames in with_context(log.chunks()):
        decoded = _by_frame(decoder, frames) if by_frame else decoder.decode(frames)
        summary.tally.add(decoded.tally)
        summary.values += sum(map(len, decoded.series))
        summary.first_us = min(summary.first_us, int(frames.time_us.min()))
        summary.last_us = max(summary.last_us, int(frames.time_us.max()))
        on_progress(log.progress())
        yield decoded.series
    summary.tally.skipped.update(log.skipped)


def _by_frame(decoder: Decoder, frames: Frames) -> Decoded:
    """Frames of one instant are set a microsecond apart, so that a value's time tells its frame."""
    order, count = frames.time_us.argsort(kind="stable"), np.arange(len(frames))
    true_us = frames.time_us[order]
    apart_us = np.maximum.accumulate(true_us - count) + count
    nudged_us = np.empty_like(apart_us)
    nudged_us[order] = apart_us
    decoded = decoder.decode(replace(frames, time_us=nudged_us))
    times = {id(each.time_us): each.time_us for each in decoded.series}
    numbers = {key: apart_us.searchsorted(of).astype(np.int32) for key, of in times.items()}
    true = {key: true_us[number] for key, number in numbers.items()}
    series = [
        replace(each, time_us=true[id(each.time_us)], origin=numbers[id(each.time_us)])
        for each in decoded.series
    ]
    return Decoded(series, decoded.tally)
