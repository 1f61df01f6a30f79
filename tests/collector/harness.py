"""A tenant with devices, a collector with no network, and a reader that uses none of our code."""

import queue
from dataclasses import dataclass

import pyarrow as pa
from click.testing import CliRunner
from deltalake import DeltaTable

from odolake_collector.cli import main
from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Config, Home
from odolake_collector.ingest.collector import Collector
from odolake_dbc.dbc_file import DbcFile
from odolake_wire.batch import Batch
from odolake_wire.codec import pack
from odolake_wire.frames import Frame, Frames
from odolake_wire.messages import Acknowledgement, Delivery, decode
from odolake_wire.samples import Name, Sample, Samples
from odolake_wire.seal import Kind, seal, unseal
from odolake_wire.topics import Address, up_topic

T0 = 1_700_000_000_000_000  # 2023-11-14 22:13:20 UTC
SECOND = 1_000_000
DAY = 86_400 * SECOND
STREAM = b"s" * 16
DBC = """VERSION ""
NS_ :
BS_:
BU_:
BO_ 256 Count: 4 Vector__XXX
 SG_ Number : 0|32@1+ (1,0) [0|0] "" Vector__XXX
BO_ 257 Motion: 2 Vector__XXX
 SG_ VehicleSpeed : 0|16@1+ (0.01,0) [0|0] "km/h" Vector__XXX
BO_ 258 Place: 8 Vector__XXX
 SG_ Latitude : 0|32@1- (1e-7,0) [0|0] "deg" Vector__XXX
 SG_ Longitude : 32|32@1- (1e-7,0) [0|0] "deg" Vector__XXX
BO_ 259 Body: 8 Vector__XXX
 SG_ VIN_1 : 0|32@1+ (1,0) [0|0] "" Vector__XXX
 SG_ Door : 32|2@1+ (1,0) [0|0] "" Vector__XXX
VAL_ 259 Door 0 "shut" 1 "open" ;
"""


def count_frames(numbers, start_us=T0, step_us=SECOND):
    return [Frame(start_us + n * step_us, "can0", 256, n.to_bytes(4, "little")) for n in numbers]


def counting(sequence, start_us=T0, **fields):
    """Batch n holds the numbers 5n to 5n+4, so each value is its own."""
    return Batch(Frames.of(count_frames(range(5 * sequence, 5 * sequence + 5), start_us)), **fields)


def drive(start_us, seconds=120, latitude=48.1372934, longitude=11.5754821):
    """Frames of a vehicle that goes north at 36 km/h."""
    frames = []
    for second in range(seconds):
        north = round((latitude + second * 10 / 111_195) * 1e7)
        place = b"".join(
            n.to_bytes(4, "little", signed=True) for n in (north, round(longitude * 1e7))
        )
        time_us = start_us + second * SECOND
        frames += [Frame(time_us, "can0", 257, b"\x10\x0e"), Frame(time_us, "can0", 258, place)]
    return frames


def gnss(points):
    """From (time_us, latitude, longitude)."""
    return Samples.of(
        Sample(time_us, Name("gnss", "GNSS", signal), value)
        for time_us, *values in points
        for signal, value in zip(("Latitude", "Longitude"), values, strict=True)
    )


def candump(path, frames):
    lines = (
        f"({f.time_us // SECOND}.{f.time_us % SECOND:06}) {f.bus} {f.can_id:03X}#{f.data.hex()}\n"
        for f in frames
    )
    path.write_text("".join(lines))
    return path


def read_table(store):
    table = DeltaTable(store.url, storage_options=store.delta_options())
    return pa.table(table.scan()).to_pylist()


@dataclass
class Fleet:
    home: Home
    name: str = "acme"

    @classmethod
    def at(cls, folder, storage_url=None, location="coarse", devices=("van-one",), **config):
        if storage_url:
            config |= {"lake": f"{storage_url}/lake", "vault": f"{storage_url}/vault"}
            config |= {"archive": f"{storage_url}/archive"}
        fleet = cls(Home(folder / "home", Config(**config)))
        fleet.home.save()
        add_tenant(fleet.home, fleet.name, location)
        fleet.dbc_path.write_text(DBC)
        for device in devices:
            fleet.add(device)
        return fleet

    @property
    def dbc_path(self):
        return self.home.folder.parent / "test.dbc"

    @property
    def tenant(self):
        return self.home.vault.tenant(self.name)

    def add(self, device, roles=()):
        dbcs = [DbcFile.read(str(self.dbc_path))]
        return set_device(self.home, self.tenant, device, dbcs, roles)

    def device(self, name="van-one"):
        return self.home.vault.device(self.name, name)

    def pseudonym(self, name="van-one"):
        return self.device(name).vehicles[-1].pseudonym

    def sealed(self, batch, sequence=0, device="van-one", stream=STREAM, **fields):
        """The topic and the payload, as an agent would publish them."""
        record, address = self.device(device), Address(self.name, device)
        packed = batch if isinstance(batch, bytes) else pack(batch)
        plain = Delivery(stream, sequence, packed, **fields).encode()
        key_id = max(record.keys)
        sealed = seal(address, key_id, record.keys[key_id], Kind.BATCH, plain)
        return up_topic(address, record.shard), sealed

    def collect(self, *messages):
        """Runs a new collector over the messages, and returns its receipts."""
        with Running(self) as running:
            running.send(*messages)
        return running.receipts(0)

    def rows(self, table="signals"):
        return read_table(self.home.lake(self.tenant).child(table))

    def values(self, signal="Number", vehicle=None):
        rows = (row for row in self.rows() if row["signal"] == signal)
        return sorted(row["value"] for row in rows if vehicle in (None, row["vehicle"]))

    def run(self, *arguments, fails=False, **options):
        """Runs `odolake` in this process, and returns what it printed."""
        environment = {"ODOLAKE_HOME": str(self.home.folder)}
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=environment, catch_exceptions=False, **options
        )
        assert (result.exit_code != 0) == fails, result.output
        return result.output


class Running:
    def __init__(self, fleet):
        self.fleet, self.published = fleet, queue.Queue()
        self.collector = Collector(Home.open(fleet.home.folder), lambda *m: self.published.put(m))

    def __enter__(self):
        self.collector.start()
        return self

    def __exit__(self, *_):
        self.collector.stop()
        self.collector.counts.save(self.fleet.home.vault)

    def send(self, *messages):
        for message in messages:
            self.collector.gate.receive(*message)

    def receipts(self, count):
        """Waits for at least `count`."""
        receipts = []
        while len(receipts) < count or not self.published.empty():
            topic, sealed = self.published.get(timeout=90)
            address = Address(*topic.split("/")[-1].split(".", 1))
            _, _, plain = unseal(address, self.fleet.home.vault.device(*address).keys, sealed)
            receipts += decode(plain, Acknowledgement).receipts
        return receipts


def verdicts(receipts):
    return sorted((receipt.sequence, receipt.verdict.name) for receipt in receipts)


def stored_bytes(*stores):
    """Every key and every byte under the stores, with each Parquet file also decoded."""
    import pyarrow.parquet as pq

    parts = []
    for store in stores:
        for entry in store.entries():
            content = store.get(entry.key)
            parts += [entry.key.encode(), content]
            if entry.key.endswith(".parquet"):
                table = pq.ParquetFile(pa.BufferReader(content))
                parts.append(repr(table.read().to_pylist()).encode())
                texts = [f.name for f in table.schema_arrow if pa.types.is_string(f.type)]
                coded = pq.ParquetFile(pa.BufferReader(content), read_dictionary=texts).read(texts)
                parts += [repr(c.dictionary.to_pylist()).encode() for t in coded for c in t.chunks]
    return b"\n".join(parts)
