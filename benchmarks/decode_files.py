"""`odolake decode` against asammdf and against python-can with cantools, as whole commands.

python -m benchmarks.decode_files [FRAMES]
"""

import sys
from functools import partial

from benchmarks import answers, recordings
from benchmarks.measure import report, report_growth, verdict
from benchmarks.programs import run, scratch

FRAMES = 5_000_000
MOST_MB = 1000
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


def ours(log, recording, out):
    out.unlink(missing_ok=True)
    return run("odolake", "decode", log, "--dbc", recording.dbc, "-o", out)


def compare(folder, recording, count):
    mended, out, peer_out = folder / "mended.dbc", folder / "ours.parquet", folder / "peer.parquet"
    mended.write_text(recordings.mended(recording.dbc), encoding="utf-8")
    for kind, name, write, peer, peer_runs, target in INPUTS:
        log = write(folder / name, recording.pieces(count))
        theirs = "python", "-m", "benchmarks.file_peers", peer, log, mended, peer_out
        our_s = min(ours(log, recording, out).wall_s for _ in range(2))
        peer_s = min(run(*theirs).wall_s for _ in range(peer_runs))
        answers.check_same(answers.of_file(out), answers.of_file(peer_out))
        work = f"decode {count:,} frames, {recording.name}, {kind}"
        report(work, our_s, peer, peer_s, "s", target)
        log.unlink()


def scale(folder, recording, count):
    out = folder / "ours.parquet"
    for kind, name, write, *_ in (INPUTS[0], INPUTS[-1]):
        costs = []
        for frames in (count // 10, count):
            log = write(folder / name, recording.pieces(frames))
            costs.append(ours(log, recording, out))
            log.unlink()
        note = f"under {MOST_MB} MB {verdict(costs[1].peak_mb < MOST_MB)}"
        report_growth(f"decode, {recording.name}, {kind}", f"{count:,} frames", *costs, note)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else FRAMES
    with scratch() as folder:
        for recording in (recordings.SPARSE, recordings.DENSE):
            compare(folder, recording, count)
            scale(folder, recording, 4 * count)


if __name__ == "__main__":
    main()
