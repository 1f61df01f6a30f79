"""`import` of each format, `decode` and `dbc check`, as whole commands, each beside a peer.

The peers only write Parquet: no policy, no ledger and no commit. A row gives the ratio on the small
input and on the large one. A peer that would need over 20 s for the large input is not run on it:
that time is marked "about", and is its start-up (its time on a hundredth of the small input) plus
the rest of its time on the small input, grown with the input.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import pyarrow.parquet as pq

from benchmarks import answers, formats, recordings
from benchmarks.measure import GROWTH, Choice, report_growth
from benchmarks.programs import isolate, run, scratch
from benchmarks.traffic import VOLKSWAGEN

FRAMES = 150_000
_PEER_PATIENCE_S = 20
IMPORT = "import acme van {log} --timezone UTC"
DECODE = "decode {log} --dbc {dbc} -o"


@dataclass(frozen=True)
class Job:
    file: str
    write: Callable
    count: int  # in the small input
    peer: str | None
    unit: str = "frames"
    command: str = IMPORT


def whole(write):
    return lambda path, frames: write(path, [frames])


def on_candump(command, peer=None, count=FRAMES):
    return Job("drive.log", formats.candump, count, peer, command=command)


JOBS = {
    "import candump": on_candump(IMPORT, "cantools"),
    "import gzipped candump": Job("drive.log.gz", formats.gzipped_candump, FRAMES, "cantools"),
    "import SavvyCAN": Job("savvy.csv", formats.savvycan, FRAMES, "cantools"),
    "import ASC": Job("drive.asc", formats.asc, 40_000, "cantools"),
    "import BLF": Job("drive.blf", formats.blf, 60_000, "cantools"),
    "import TRC": Job("drive.trc", formats.trc, 40_000, "cantools"),
    "import CANedge MF4": Job("edge.mf4", whole(recordings.write_canedge_mf4), FRAMES, "asammdf"),
    "import sorted MF4": Job("sorted.mf4", whole(recordings.write_sorted_mf4), FRAMES, "asammdf"),
    f"import files of {formats.FRAMES_A_FILE} frames": Job(
        "logs", formats.small_files, 10_000, "cantools"
    ),
    "import Torque": Job("trackLog.csv", formats.torque, 30_000, "pandas", "rows"),
    "import Car Scanner": Job(
        "2024-05-17 08-00-00.csv", formats.car_scanner, 15_000, "pandas", "readings"
    ),
    "import NMEA": Job("drive.nmea", formats.nmea, 10_000, "pynmea2", "fixes"),
    "import GPX": Job("drive.gpx", formats.gpx, 20_000, "ElementTree", "fixes"),
    "import plain CSV": Job("table.csv", formats.plain_csv, 40_000, "pandas", "rows"),
    "import JSON Lines": Job("table.jsonl", formats.json_lines, 20_000, "pandas", "rows"),
    "import CANedge Parquet": Job("3BA199E2", formats.canedge_lake, 100_000, "pandas", "rows"),
    "decode": on_candump(f"{DECODE} out.parquet", "cantools"),
    "decode --wide": on_candump(f"{DECODE} out --wide"),
    "decode --csv": on_candump(f"{DECODE} out.csv", count=FRAMES // 3),
    "decode --wide --csv": on_candump(f"{DECODE} out --wide --csv"),
    "dbc check": on_candump("dbc check {dbc} {log}"),
}
bus_frames = cache(VOLKSWAGEN.frames)


def input_of(root, job, count):
    """Written at its first use."""
    path = root / str(count) / job.file
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        job.write(path, bus_frames(count) if job.unit == "frames" else count)
    return path


def empty_home(root, job):
    """With a device that has the DBC only if the input needs it."""
    dbc = ("--dbc", VOLKSWAGEN.dbc) if job.unit == "frames" else ()
    if not (folder := root / ("with a DBC" if dbc else "with none")).exists():
        folder.mkdir()
        run("odolake", "tenant", "add", "acme", folder=folder)
        run("odolake", "device", "add", "acme", "van", *dbc, folder=folder)
    return folder


def ours(root, job, log, folder):
    """The cost, and the rows of the Parquet files that it wrote."""
    shutil.copytree(empty_home(root, job), folder)
    words = [word.format(log=log, dbc=VOLKSWAGEN.dbc) for word in job.command.split()]
    cost = run("odolake", *words, folder=folder)
    places = "home/lake/acme/signals/date=*/*.parquet", "out.parquet", "out/*.parquet"
    return cost, sum(pq.read_metadata(f).num_rows for place in places for f in folder.glob(place))


def run_peer(job, log, folder):
    (folder / "mended.dbc").write_text(recordings.mended(VOLKSWAGEN.dbc), encoding="utf-8")
    arguments = job.peer, log, "mended.dbc", "peer.parquet"
    return run("python", "-m", "benchmarks.file_peers", *arguments, folder=folder).wall_s


def peer_s(job, log, folder):
    """Its time, once our output in `folder` is seen to hold the same values."""
    wall_s = run_peer(job, log, folder)
    theirs = answers.of_file(folder / "peer.parquet")
    if job.command == IMPORT:
        answers.check_lake(folder, "acme", theirs)
    else:
        answers.check_same(answers.of_file(folder / "out.parquet"), theirs)
    return wall_s


def measure(choice, root, name, job):
    counts, note = choice.sizes(job.count), ""
    logs = [input_of(root, job, count) for count in counts]
    with scratch() as folder:
        small, few_rows = ours(root, job, logs[0], folder / "small")
        large, rows = ours(root, job, logs[1], folder / "large")
        assert rows >= 0.8 * GROWTH * few_rows, f"{few_rows:,} rows, and then only {rows:,}"
        if job.peer:
            small_s = peer_s(job, logs[0], folder / "small")
            start_s = run_peer(job, input_of(root, job, max(counts[0] // 100, 10)), folder)
            large_s, about = small_s + (GROWTH - 1) * max(small_s - start_s, 0), "about "
            if large_s < _PEER_PATIENCE_S:
                large_s, about = run_peer(job, logs[1], folder), ""
            note = (
                f"{small_s / small.wall_s:5.2f}x and {large_s / large.wall_s:5.2f}x {job.peer},"
                f" which takes {small_s:.2f} s and {about}{large_s:.2f} s"
            )
    report_growth(name, f"{counts[1]:,} {job.unit}", small, large, note)


def main() -> None:
    choice = Choice.parse(__doc__)
    isolate()
    with scratch() as root:
        choice.measure("files", JOBS, partial(measure, choice, root))


if __name__ == "__main__":
    main()
