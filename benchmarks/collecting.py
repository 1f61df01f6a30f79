"""Sealed batches through a collector with no network, until each is committed and acknowledged."""

import gc
import os
import pickle
import queue
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.programs import run
from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Home
from odolake_collector.ingest.collector import Collector
from odolake_collector.tuning import tune_process
from odolake_dbc.dbc_file import DbcFile
from odolake_wire.messages import Acknowledgement, Delivery, Verdict, decode
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, up_topic

_RESEND_S = 0.2


def enrol(home, tenant_name, count, dbc=None):
    """Adds a tenant with devices van-0, van-1 and so on, and returns them by address."""
    tenant, listed = add_tenant(home, tenant_name), set()
    dbcs = [DbcFile.read(str(dbc))] if dbc else []
    devices = (set_device(home, tenant, f"van-{n}", dbcs, listed=listed) for n in range(count))
    return {Address(tenant_name, device.name): device for device in devices}


def sealed(devices, packed):
    """Each device sends an equal run of the batches, as a new stream. Returns each batch's topic
    and payload, by stream and sequence."""
    senders, messages = [(*each, os.urandom(16)) for each in devices.items()], {}
    for number, batch in enumerate(packed):
        address, device, stream = senders[number * len(senders) // len(packed)]
        payload = seal(
            address, 1, device.keys[1], Kind.BATCH, Delivery(stream, number, batch).encode()
        )
        messages[stream, number] = up_topic(address, device.shard), payload
    return messages


class Collecting:
    """A running collector, inside a `with` block."""

    def __init__(self, home, devices):
        self._home, self._devices, self._answers = home, devices, queue.Queue()
        self._collector = Collector(home, lambda *message: self._answers.put(message))

    def __enter__(self):
        self._collector.start()
        return self

    def __exit__(self, *_):
        self._collector.stop()
        self._collector.counts.save(self._home.vault)

    def store(self, messages):
        """Wall and CPU seconds until all are stored. What finds the inbox full is sent again."""
        started, waiting = (time.perf_counter(), time.process_time()), messages
        for _ in range(100):
            for message in waiting.values():
                self._collector.gate.receive(*message)
            receipts = self._receipts(len(waiting))
            assert {receipt.verdict for receipt in receipts} <= {Verdict.STORED, Verdict.LATER}
            later = [(r.stream, r.sequence) for r in receipts if r.verdict == Verdict.LATER]
            if not (waiting := {key: messages[key] for key in later}):
                return time.perf_counter() - started[0], time.process_time() - started[1]
            time.sleep(_RESEND_S)
        raise AssertionError(f"{len(waiting):,} batches are never stored")

    def _receipts(self, count):
        receipts = []
        while len(receipts) < count:
            topic, answer = self._answers.get(timeout=600)
            address = Address(*topic.rpartition("/")[2].split("."))
            _, _, plain = unseal(address, self._devices[address].keys, answer)
            receipts += decode(plain, Acknowledgement).receipts
        return receipts


def store_apart(folder, devices, messages, env=None):
    """The cost in a process of its own, with `folder`/home. Its start and the first message,
    which loads the DBC, are not timed. Its memory includes the messages."""
    (folder / "messages").write_bytes(pickle.dumps((devices, messages)))
    cost = run("python", "-m", __spec__.name, folder=folder, env=env)
    return replace(cost, wall_s=float(cost.output))


if __name__ == "__main__":
    tune_process()
    senders, sent = pickle.loads(Path("messages").read_bytes())
    with Collecting(Home.open(), senders) as collector:
        first = next(iter(sent))
        collector.store({first: sent.pop(first)})
        gc.freeze()  # as `odolake collect` does
        print(collector.store(sent)[0])
