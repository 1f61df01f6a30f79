"""Sealed batches to committed and acknowledged rows, for other buses, fleets and storage.

A small input's time includes the half second for which the collector waits for more batches, so the
peer's rate on it is set against ours on the large. The peer only decodes and writes Parquet.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial

from benchmarks import answers, batches, file_peers, traffic
from benchmarks.collecting import enrol, sealed, store_apart
from benchmarks.measure import GROWTH, Choice, report_growth, verdict
from benchmarks.programs import isolate, scratch
from benchmarks.recordings import mended
from benchmarks.slow_s3 import slow_s3
from benchmarks.traffic import CAN_FD, J1939, MULTIPLEXED, OBD, VOLKSWAGEN
from odolake_collector.home import Home
from odolake_wire.batch import Batch
from odolake_wire.codec import pack

TARGET = 15
TINY_FRAMES = 10
OBD_NAMES = {"S01PID0C_EngineRPM": "EngineSpeed", "S01PID0D_VehicleSpeed": "VehicleSpeed"}


@dataclass(frozen=True)
class Shape:
    """The small input. Where it has several tenants or devices, they grow with the frames."""

    bus: traffic.Traffic | traffic.ObdReplies
    frames: int
    tenants: int = 0
    devices: int = 0
    tiny: bool = False
    on_s3: bool = False


SHAPES = {
    "Volkswagen MQB": Shape(VOLKSWAGEN, 250_000),
    "Tesla Model 3, multiplexed": Shape(MULTIPLEXED, 250_000),
    "Ford radar, CAN FD of 64 bytes": Shape(CAN_FD, 30_000),
    "J1939": Shape(J1939, 400_000),
    "OBD-II": Shape(OBD, 200_000),
    "tiny batches": Shape(VOLKSWAGEN, 10_000, tiny=True),
    "tiny batches, many devices": Shape(OBD, 10_000, devices=100, tiny=True),
    "many tenants": Shape(OBD, 10_000, tenants=10),
    "S3, Volkswagen MQB": Shape(VOLKSWAGEN, 150_000, on_s3=True),
    "S3, tiny batches, many devices": Shape(OBD, 2_000, devices=20, tiny=True, on_s3=True),
    "S3, many tenants": Shape(OBD, 2_000, tenants=2, on_s3=True),
}


def ours(folder, shape, frames, tenants, devices, s3):
    home, senders = Home.open(folder / "home"), {}
    dbc = None if shape.bus in (OBD, J1939) else shape.bus.dbc
    for number in range(tenants):
        senders |= enrol(home, f"fleet-{number}", devices, dbc)
    first, rest = frames.take(slice(1)), frames.take(slice(1, None))  # the first is not timed
    tiny = (rest.take(slice(at, at + TINY_FRAMES)) for at in range(0, len(rest), TINY_FRAMES))
    packed = [
        pack(Batch(part)) for part in (first, *(tiny if shape.tiny else batches.windows(rest)))
    ]
    work = partial(store_apart, folder, senders, sealed(senders, packed))
    cost = s3().counting(partial(work, s3().holding(home.folder))) if shape.on_s3 else work()
    return cost, len(packed)


def peer_s(folder, shape, frames):
    """Its time, once the lake in `folder` is seen to hold the same values."""
    wall_s = file_peers.time_cantools(mended(shape.bus.dbc), frames, folder / "peer.parquet")
    theirs = answers.of_file(folder / "peer.parquet")
    if shape.bus is OBD:
        theirs = {name: theirs[their_name] for their_name, name in OBD_NAMES.items()}
    answers.check_lake(folder, "fleet-0", theirs)
    return wall_s


def measure(choice, s3, name, shape):
    counts = choice.sizes(shape.frames)
    tenants, devices = (choice.sizes(n) if n else (1, 1) for n in (shape.tenants, shape.devices))
    frames, note = shape.bus.frames(counts[1]), ""
    few = frames.take(slice(counts[0]))
    with scratch() as folder:
        small, _ = ours(folder / "small", shape, few, tenants[0], devices[0], s3)
        large, sent = ours(folder / "large", shape, frames, tenants[1], devices[1], s3)
        if not (shape.tenants or shape.on_s3):
            ratio = GROWTH * peer_s(folder / "small", shape, few) / large.wall_s
            note = f"; {ratio:.1f}x cantools with pyarrow"
            note += "" if shape.tiny else f", target {TARGET}x {verdict(ratio >= TARGET)}"
    crowd = f", {tenants[1]} tenants" * bool(shape.tenants)
    crowd += f", {devices[1]:,} devices" * bool(shape.devices)
    report_growth(name, f"{len(frames):,} frames", small, large, f"{sent:,} batches{crowd}{note}")


def main() -> None:
    choice = Choice.parse(__doc__)
    isolate()
    with ExitStack() as stack:
        s3 = cache(lambda: stack.enter_context(slow_s3()))
        choice.measure("ingest", SHAPES, partial(measure, choice, s3))


if __name__ == "__main__":
    main()
