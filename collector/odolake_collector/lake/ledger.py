"""Which batches `signals` holds. It changes in the same commit as the rows.

A ledger is an immutable object under `_ledger/`, named by a random number. That number is committed
as the application transaction of each shard that the object describes, so Delta refuses a stale
writer of the same shard and lets other shards pass. Devices and streams appear as keyed hashes.
"""

import bisect
import secrets
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import msgspec

from odolake_collector.lake.table import ConflictError, DataFile, Snapshot
from odolake_collector.storage import StorageError, Store, overlapped
from odolake_collector.vault import Device, Tenant
from odolake_collector.vault.records import keyed_hash

T = TypeVar("T")

REWRITE = "rewrite"  # the application id of every commit that removes files
RETIRE_AFTER_S = 6 * 3600
_MOST_RETIRED = 16  # devices in one commit


class Stream(msgspec.Struct, frozen=True, array_like=True, gc=False):
    edges: tuple[int, ...] = ()  # the committed sequences: start, end, start, end; ends exclusive
    first_us: int = 2**62
    last_us: int = 0
    touched_s: int = 0
    revision: int = 0  # goes up each time that the stream's rows are replaced
    # An imported file's hashes: of all that its rows were made with, its bytes, its first records.
    recipe: str = ""
    content: str = ""
    head: str = ""

    def __contains__(self, sequence: int) -> bool:
        return bisect.bisect_right(self.edges, sequence) % 2 == 1

    def merged(self, other: "Stream") -> "Stream":
        edges: list[int] = []
        both = self.edges + other.edges
        for start, end in sorted(zip(both[::2], both[1::2], strict=True)):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += (start, end)
        newer = other if other.revision > self.revision else self
        beside = other if other.revision == self.revision else newer
        return msgspec.structs.replace(
            newer,
            edges=tuple(edges),
            first_us=min(newer.first_us, beside.first_us),
            last_us=max(newer.last_us, beside.last_us),
            touched_s=max(self.touched_s, other.touched_s),
        )


Streams = dict[str, Stream]


class Shard(msgspec.Struct, array_like=True):
    epoch: int = 0  # goes up when writers must read the vault again before they write
    devices: dict[str, Streams] = {}

    def copy(self) -> "Shard":
        return Shard(self.epoch, dict(self.devices))


class StreamKey(NamedTuple):
    shard: int
    device: str
    stream: str

    @classmethod
    def of(cls, tenant: Tenant, device: Device, stream: bytes) -> "StreamKey":
        return cls(device.shard, *_hashes(tenant.secret, device.name, stream))


class Ledger:
    """Some shards as one snapshot has them, to be changed and committed on that snapshot."""

    def __init__(self, snapshot: Snapshot, shards: Iterable[int]) -> None:
        self.snapshot, self._store = snapshot, snapshot.table.store
        self.shards = {shard: each.copy() for shard, each in _load(snapshot, shards).items()}
        self._retired: dict[str, Streams] = {}
        self._changed: set[int] = set()
        self._announcing = False

    @property
    def epochs(self) -> dict[int, tuple[object, int]]:
        """With the table's id, since a tenant that is removed and added again counts anew."""
        table_id = self.snapshot.delta.metadata().id
        return {number: (table_id, shard.epoch) for number, shard in self.shards.items()}

    def recall(self, keys: Iterable[StreamKey]) -> None:
        """Reads the retired streams of each device that shows an unknown one."""
        unknown = {key.device for key in keys if key.stream not in self._active(key)}
        devices = list(unknown - self._retired.keys())
        contents = overlapped(self._store, self._store.get, map(retired_key, devices))
        self._retired |= zip(devices, map(_decode_streams, contents), strict=True)

    def stream(self, key: StreamKey) -> Stream:
        if (active := self._active(key).get(key.stream)) is not None:
            return active
        if key.device not in self._retired:
            self.recall([key])
        return self._retired[key.device].get(key.stream, Stream())

    def streams(self, key: StreamKey) -> Streams:
        """All of that device's."""
        self.recall([key._replace(stream="")])
        return self._retired[key.device] | self._active(key)

    def record(self, key: StreamKey, addition: Stream) -> None:
        stream = msgspec.structs.replace(self.stream(key), touched_s=int(time.time()))
        streams = {**self._active(key), key.stream: stream.merged(addition)}
        self.shards[key.shard].devices[key.device] = streams
        self._changed.add(key.shard)

    def raise_epoch(self, shard: int) -> None:
        """The commit then also refuses every rewrite that was planned before it."""
        self.shards[shard].epoch += 1
        self._announcing = True
        self._changed.add(shard)

    def commit(self, add: Sequence[DataFile] = (), remove: Sequence[DataFile] = ()) -> None:
        self._retire_idle()
        number = new_number()
        changed = {shard: self.shards[shard] for shard in sorted(self._changed)}
        self._store.put(ledger_key(number), msgspec.msgpack.encode(changed))
        self.snapshot.table.last_shards |= {s: (number, each.copy()) for s, each in changed.items()}
        transactions = dict.fromkeys(map(shard_id, changed), number)
        if remove or self._announcing:
            transactions[REWRITE] = number
        self.snapshot.commit(add, remove, transactions)

    def _active(self, key: StreamKey) -> Streams:
        return self.shards[key.shard].devices.get(key.device, {})

    def _retire_idle(self) -> None:
        """Keeps a commit's cost from growing with history. What retires was committed earlier,
        so it stays true whether or not this commit is stored."""
        idle_before = time.time() - RETIRE_AFTER_S
        idle = [
            (self.shards[shard].devices, device)
            for shard in self._changed
            for device, streams in self.shards[shard].devices.items()
            if any(stream.touched_s < idle_before for stream in streams.values())
        ]
        for devices, device in idle[:_MOST_RETIRED]:
            streams = devices.pop(device)
            leaving = {name: s for name, s in streams.items() if s.touched_s < idle_before}
            _retire(self._store, device, leaving)
            if staying := {name: s for name, s in streams.items() if name not in leaving}:
                devices[device] = staying


@lru_cache(maxsize=65_536)  # every batch of a stream needs them
def _hashes(secret: bytes, device: str, stream: bytes) -> tuple[str, str]:
    return keyed_hash(secret, "device", device), keyed_hash(secret, "stream", device, stream)


def shard_id(shard: int) -> str:
    return f"shard-{shard}"


def new_number() -> int:
    return secrets.randbelow(2**63 - 1) + 1


def ledger_key(number: int) -> str:
    return f"_ledger/{number}"


def retired_key(device: str) -> str:
    return f"_ledger/retired/{device}"


def _retire(store: Store, device: str, streams: Streams) -> None:
    def joined(content: bytes | None) -> bytes:
        retired = _decode_streams(content)
        retired |= {name: retired.get(name, each).merged(each) for name, each in streams.items()}
        return msgspec.msgpack.encode(retired)

    store.update(retired_key(device), joined)


def _decode_streams(content: bytes | None) -> Streams:
    return {} if content is None else _decoded(content, Streams)


def _load(snapshot: Snapshot, shards: Iterable[int]) -> dict[int, Shard]:
    """An object never changes, so one that this process wrote or read last is not read again."""
    store, last = snapshot.table.store, snapshot.table.last_shards
    shard_of = {shard_id(shard): shard for shard in shards}
    numbers = {shard_of[app_id]: n for app_id, n in snapshot.transactions(shard_of).items()}
    known = {shard: last.get(shard, (0, Shard())) for shard in numbers}
    unread = list({number for shard, number in numbers.items() if number != known[shard][0]})
    read = dict(zip(unread, overlapped(store, partial(_read, store), unread), strict=True))
    known |= {s: (n, read[n].get(s, Shard())) for s, n in numbers.items() if n in read}
    last |= known
    return {shard: each for shard, (_, each) in known.items()}


def _read(store: Store, number: int) -> dict[int, Shard]:
    if not number:
        return {}
    content = store.get(ledger_key(number))
    if content is None:
        raise ConflictError(f"{store.url}/{ledger_key(number)} is gone")  # swept: snapshot is old
    return _decoded(content, dict[int, Shard])


def _decoded(content: bytes, expected: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(content, type=expected)
    except msgspec.DecodeError as error:
        raise StorageError("an object under signals/_ledger is damaged; restore it") from error
