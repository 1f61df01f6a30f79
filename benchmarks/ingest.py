"""Sealed batches to committed and acknowledged rows, against asammdf and cantools.

python -m benchmarks.ingest [FRAMES]

Ours opens the seals, de-duplicates, archives, decodes, protects, writes and commits. The peers only
decode and write Parquet: cantools from frames that are Python objects in memory, asammdf from an
MF4 file that is open already.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from asammdf import MDF

from benchmarks import answers, batches, file_peers, recordings
from benchmarks.collecting import Collecting, enrol, sealed
from benchmarks.measure import best_of, report
from benchmarks.programs import isolate, scratch
from odolake_collector.home import Home

FRAMES = 5_000_000
VEHICLES = 10
RUNS = 3


def ours(folder, recording, packed):
    """Wall and CPU seconds, into a new lake."""
    home = Home.open(folder / "home")
    devices = enrol(home, "acme", VEHICLES, recording.dbc)
    messages = sealed(devices, packed)
    with Collecting(home, devices) as collector:
        return collector.store(messages)


def asammdf_s(folder, dbc, frames):
    """Its seconds with a row for each value, and with a table for each message."""

    def as_rows(raw):
        with pq.ParquetWriter(folder / "asammdf.parquet", file_peers.SCHEMA) as writer:
            file_peers.decode_with_asammdf(raw, dbc, writer)

    def as_tables(raw):
        for number, (_, time_us, signals) in enumerate(file_peers.asammdf_messages(raw, dbc)):
            columns = {each.name: np.asarray(each.samples, np.float64) for each in signals}
            pq.write_table(pa.table({"time": time_us, **columns}), folder / f"{number}.parquet")

    with MDF(recordings.write_sorted_mf4(folder / "frames.mf4", [frames])) as raw:
        return [best_of(RUNS, lambda work=work: work(raw))[0] for work in (as_rows, as_tables)]


def main() -> None:
    isolate()
    count = int(sys.argv[1]) if sys.argv[1:] else FRAMES
    for recording in (recordings.SPARSE, recordings.DENSE):
        frames, text = recording.frames(count), recordings.mended(recording.dbc)
        packed = batches.packed(frames)
        with scratch() as folder:
            wall_s, cpu_s = min(ours(folder / str(n), recording, packed) for n in range(RUNS))
            cantools_s = file_peers.time_cantools(text, frames, folder / "cantools.parquet")
            answers.check_lake(folder / "0", "acme", answers.of_file(folder / "cantools.parquet"))
            (folder / "mended.dbc").write_text(text)
            rows_s, tables_s = asammdf_s(folder, folder / "mended.dbc", frames)
            written = [
                pq.read_metadata(folder / f"{peer}.parquet").num_rows
                for peer in ("asammdf", "cantools")
            ]
        work = f"ingest {count:,} frames, {recording.name}, {written[1] / count:.1f} values each"
        print(f"{work}: {cpu_s:.3g} s of CPU; asammdf gave {written[0] / written[1]:.1%} of them")
        report(work, wall_s, "cantools with pyarrow", cantools_s, "s", 15)
        report(work, wall_s, "asammdf, a row for each value", rows_s, "s", 2)
        report(work, wall_s, "asammdf, a table for each message", tables_s, "s", 2)


if __name__ == "__main__":
    main()
