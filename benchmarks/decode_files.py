"""`odolake decode` against asammdf and against python-can with cantools, as whole commands.

python -m benchmarks.decode_files [FRAMES]
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb

from benchmarks import recordings
from benchmarks.measure import best_of, report
from odolake_dbc.load import dbc_text
from odolake_dbc.repair import mend
from tests.parts import BIN, ROOT

FRAMES = 5_000_000
MEMORY_LIMIT_BYTES = 10**9
# What the input is, its name, its writer, the peer, the peer's runs, and our target.
INPUTS = (
    ("CANedge MF4", "log.mf4", recordings.write_canedge_mf4, "asammdf", 2, 2),
    ("sorted MF4", "log.mf4", recordings.write_sorted_mf4, "asammdf", 2, 2),
    (
        "deflated MF4",
        "log.mf4",
        partial(recordings.write_sorted_mf4, compression=2),
        "asammdf",
        2,
        2,
    ),
    ("candump", "log.log", recordings.write_candump, "cantools", 1, 10),
)
# A child starts with its parent's peak memory, so a small process in between takes the measure.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def run(*command) -> str:
    done = subprocess.run(list(map(os.fspath, command)), capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def ours(log, recording, out):
    return BIN / "odolake", "decode", log, "--dbc", recording.dbc, "-o", out


def digest(parquet):
    """Count, sum of times and sum of values, by signal. asammdf does not name messages alike."""
    query = (
        "SELECT signal, count(*), sum(epoch_us(time)), fsum(value) FROM read_parquet(?) GROUP BY 1"
    )
    with duckdb.connect() as connection:
        return {row[0]: row[1:] for row in connection.execute(query, [str(parquet)]).fetchall()}


def check_same(our_parquet, peer_parquet, peer):
    mine, theirs = digest(our_parquet), digest(peer_parquet)

    def same(a, b):
        return a and b and a[:2] == b[:2] and abs(a[2] - b[2]) <= 1e-6 * max(abs(a[2]), 1)

    differing = sorted(n for n in {*mine, *theirs} if not same(mine.get(n), theirs.get(n)))
    if differing or not mine:
        shown = [(name, mine.get(name), theirs.get(name)) for name in differing[:8]]
        sys.exit(f"{len(differing)} signals differ from {peer}'s: {shown}")


def compare(folder, recording, count):
    mended, out, peer_out = folder / "mended.dbc", folder / "ours.parquet", folder / "peer.parquet"
    mended.write_text(mend(dbc_text(recording.dbc.read_bytes())), encoding="utf-8")
    for kind, name, write, peer, peer_runs, target in INPUTS:
        log = write(folder / name, recording.pieces(count))
        theirs = sys.executable, "-m", "benchmarks.file_peers", peer, log, mended, peer_out
        our_s, _ = best_of(
            2, partial(run, *ours(log, recording, out)), partial(out.unlink, missing_ok=True)
        )
        peer_s, _ = best_of(peer_runs, partial(run, *theirs))
        check_same(out, peer_out, peer)
        work = f"decode {count:,} frames, {recording.name}, {kind}"
        report(work, our_s, peer, peer_s, "s", target)
        log.unlink()


def scale(folder, recording, count):
    out = folder / "ours.parquet"
    for kind, name, write, *_ in (INPUTS[0], INPUTS[-1]):
        figures = []
        for frames in (count // 10, count):
            log = write(folder / name, recording.pieces(frames))
            measured = partial(run, sys.executable, "-c", _PEAK, *ours(log, recording, out))
            figures.append(best_of(1, measured, partial(out.unlink, missing_ok=True)))
            log.unlink()
        (small_s, _), (large_s, peak) = figures
        met = large_s <= 12 * small_s and int(peak) < MEMORY_LIMIT_BYTES
        print(
            f"ten times the input, {recording.name}, {kind}:"
            f" {count // 10:,} frames {small_s:.3g} s;"
            f" {count:,} frames {large_s:.3g} s, {int(peak) / 1e6:.0f} MB;"
            f" {large_s / small_s:.1f}x, target 12x and 1 GB {'met' if met else 'MISSED'}",
            flush=True,
        )


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else FRAMES
    with tempfile.TemporaryDirectory() as folder:
        for recording in (recordings.SPARSE, recordings.DENSE):
            compare(Path(folder), recording, count)
            scale(Path(folder), recording, 4 * count)


if __name__ == "__main__":
    main()
