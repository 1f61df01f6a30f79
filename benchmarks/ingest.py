"""Sealed batches to committed and acknowledged rows, against cantools with pyarrow.

python -m benchmarks.ingest [FRAMES]

Ours opens the seals, de-duplicates, archives, decodes, protects, writes and commits. The peer
starts from frames that are already Python objects in memory, and only decodes and writes Parquet.
"""

import os
import queue
import sys
import tempfile
import time
from pathlib import Path

import cantools
import pyarrow.parquet as pq

from benchmarks import batches, file_peers, recordings
from benchmarks.measure import best_of, report
from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Home
from odolake_collector.ingest.collector import Collector
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.protect import withheld
from odolake_dbc.dbc_file import DbcFile
from odolake_dbc.load import dbc_text
from odolake_dbc.repair import mend
from odolake_wire.messages import Acknowledgement, Delivery, Verdict, decode
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, up_topic

FRAMES = 5_000_000
VEHICLES = 10
RUNS = 3


def ours(folder, recording, frames):
    """The best wall time, its CPU time, the values stored in one run, and those withheld."""
    home = Home.open(folder / "home")
    tenant, dbc = add_tenant(home, "acme"), DbcFile.read(str(recording.dbc))
    devices = [set_device(home, tenant, f"van-{n}", [dbc]) for n in range(VEHICLES)]
    keys = {Address("acme", device.name): device.keys for device in devices}
    packed, answers = batches.packed(frames), queue.Queue()
    collector = Collector(home, lambda *message: answers.put(message))
    collector.start()

    def sealed():
        stream = os.urandom(16)
        for number, batch in enumerate(packed):
            device = devices[number * VEHICLES // len(packed)]
            address, plain = Address("acme", device.name), Delivery(stream, number, batch).encode()
            yield (
                up_topic(address, device.shard),
                seal(address, 1, device.keys[1], Kind.BATCH, plain),
            )

    def run(messages):
        started = time.perf_counter(), time.process_time()
        for message in messages:
            collector.gate.receive(*message)
        receipts = []
        while len(receipts) < len(messages):
            topic, answer = answers.get()
            address = Address(*topic.rpartition("/")[2].split("."))
            receipts += decode(unseal(address, keys[address], answer)[2], Acknowledgement).receipts
        assert {receipt.verdict for receipt in receipts} == {Verdict.STORED}
        return time.perf_counter() - started[0], time.process_time() - started[1]

    wall_s, cpu_s = min(run(list(sealed())) for _ in range(RUNS))
    collector.stop()
    values = sum(file.rows for file in home.table(tenant, SIGNALS).snapshot().files()) // RUNS
    return wall_s, cpu_s, values, {signal for _, signal in withheld(home, tenant)}


def theirs(folder, recording, frames):
    text = mend(dbc_text(recording.dbc.read_bytes()))
    database = cantools.database.load_string(text, "dbc", strict=False)
    rows = [(f.time_us / 1e6, f.can_id, False, f.data) for f in frames.rows()]

    def work():
        with pq.ParquetWriter(folder / "peer.parquet", file_peers.SCHEMA) as writer:
            file_peers.decode_with_cantools(database, rows, writer)

    return best_of(1, work)[0]


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else FRAMES
    for recording in (recordings.SPARSE, recordings.DENSE):
        frames = recording.frames(count)
        with tempfile.TemporaryDirectory() as name:
            wall_s, cpu_s, values, secret = ours(Path(name), recording, frames)
            peer_s = theirs(Path(name), recording, frames)
            signals = pq.read_table(Path(name) / "peer.parquet", columns=["signal"])["signal"]
        counts = {c["values"]: c["counts"] for c in signals.value_counts().to_pylist()}
        assert values == sum(n for signal, n in counts.items() if signal not in secret)
        work = f"ingest {count:,} frames, {recording.name}, {values / count:.1f} values each"
        report(f"{work}, wall", wall_s, "cantools with pyarrow", peer_s, "s", 10)
        report(f"{work}, CPU", cpu_s, "cantools with pyarrow", peer_s, "s")


if __name__ == "__main__":
    main()
