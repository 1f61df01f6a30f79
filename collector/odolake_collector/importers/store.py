"""One file into the lake, in one commit: all of its rows or none, and never twice."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from odolake_collector.home import Home
from odolake_collector.importers.exports import ReadOptions
from odolake_collector.importers.recording import Part, Recording, with_head
from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import RowWriter
from odolake_collector.lake.ledger import Ledger, Stream, StreamKey
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.rewrite import (
    Rewrite,
    Staging,
    StaleError,
    is_among,
    overlapping,
    until_fresh,
)
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import DataFile
from odolake_collector.meanings import with_roles
from odolake_collector.vault import Device, NamedSignal, Tenant
from odolake_dbc.series import Tally
from odolake_wire.batch import LATEST_US
from odolake_wire.errors import OdolakeError
from odolake_wire.messages import MAX_SEQUENCE

_MOST_NAMED_SIGNALS = 20_000  # of one device


@dataclass
class Imported:
    format: str = ""
    unchanged: str | None = None  # if the lake had these rows already, in what way
    replaced: bool = False
    samples: int = 0  # read as decoded values; frames are in the tally
    dropped: int = 0  # frames and samples of a period that was erased or is past retention
    values: int = 0
    first_us: int = LATEST_US
    last_us: int = 0
    tally: Tally = field(default_factory=Tally)
    withheld: set[str] = field(default_factory=set)  # as MESSAGE.SIGNAL
    notes: list[str] = field(default_factory=list)


class Importer:
    def __init__(self, home: Home, tenant: Tenant) -> None:
        self._home, self._table = home, home.table(tenant, SIGNALS)
        self._directory = Directory(home.vault, tenant)
        self._readings = Readings(home.vault)
        self._version = version("odolake")
        self.learnt: set[str] = set()  # devices that showed signals that the catalog lacks

    def store(
        self, name: str, recording: Recording, on_progress: Callable[[float], None]
    ) -> Imported:
        return until_fresh(lambda: self._store(name, recording, on_progress))

    def _store(
        self, name: str, recording: Recording, on_progress: Callable[[float], None]
    ) -> Imported:
        directory = self._directory
        device = self._home.vault.device(directory.tenant.name, name)
        key = StreamKey.of(directory.tenant, device, recording.stream)
        before = retrying(lambda: Ledger(self._table.snapshot(), [key.shard]))
        directory.follow(before.epochs)
        directory.look_up(name)
        content = key.stream
        recipe = self._recipe(directory.devices[name], recording.options, content)
        streams = before.streams(key)
        if any(each.recipe == recipe for each in streams.values()):
            return Imported(unchanged="")
        staging = Staging(before.snapshot)
        first_records, batches = with_head(recording.batches())
        head = directory.tenant.hash("head", first_records)
        # The same recording, saved another way or since grown, takes its twin's place.
        twins = [n for n, s in streams.items() if content in (n, s.content)]
        twins += [n for n, s in streams.items() if s.head == head]
        key = key._replace(stream=twins[0] if twins else content)
        result, files = self._upload(name, key, recording, batches, on_progress)
        twin = before.stream(key)
        if twin.head == head and twin.content != content and result.last_us < twin.last_us:
            return Imported(unchanged=", as part of a longer file")
        _check_not_moved(twin, result, directory.devices[name])
        removal = Rewrite(self._table, ["stream"], lambda r: is_among(r["stream"], [key.stream]))

        def stored() -> bool:
            ledger = Ledger(self._table.snapshot(), [key.shard])
            old = ledger.stream(key)
            if old.recipe == recipe:
                self._table.log.sync(before.snapshot.version, ledger.snapshot.version)
                return True
            staging.check(ledger.snapshot)
            if ledger.epochs != before.epochs:
                raise StaleError
            earlier = ledger.snapshot.files() if old.edges else []
            add, remove = removal.apply(overlapping(earlier, old.first_us, old.last_us))
            result.replaced = bool(remove)
            # It claims every sequence, so that a replay of the same file adds nothing.
            whole = Stream((0, MAX_SEQUENCE), result.first_us, result.last_us, 0, old.revision + 1)
            ledger.record(key, replace(whole, recipe=recipe, content=content, head=head))
            ledger.commit([*files, *add], remove)
            return False

        while not retrying(stored):
            pass
        return result

    def _upload(
        self,
        name: str,
        key: StreamKey,
        recording: Recording,
        batches: Iterable[Part],
        on_progress: Callable[[float], None],
    ) -> tuple[Imported, list[DataFile]]:
        writer = RowWriter(self._table, self._directory.tenant, self._readings)
        result = Imported(recording.format, tally=writer.tally)
        for batch, named in batches:
            first_us, last_us = batch.span_us()
            result.first_us = min(result.first_us, first_us)
            result.last_us = max(result.last_us, last_us)
            result.samples += len(batch.samples)
            self._learn(name, named)
            pieces = self._directory.pieces(name, batch, key.stream)
            result.dropped += len(batch) - sum(len(piece.batch) for piece in pieces)
            for piece in pieces:
                writer.add(piece)
            on_progress(recording.progress())
        files = writer.finish()
        result.values = sum(file.rows for file in files)
        result.tally.skipped.update(recording.skipped)
        result.notes, result.withheld = recording.notes, writer.withheld
        return result, files

    def _learn(self, name: str, named: list[NamedSignal]) -> None:
        """Enters a file's signals in the vault, where they get their roles."""
        known = set(self._directory.devices[name].named_signals)
        if any(known.isdisjoint((s, replace(s, like_degrees=True))) for s in named):
            tenant = self._directory.tenant.name
            self._home.vault.update_device(tenant, name, partial(self._with_named, named))
            self._directory.look_up(name)
            self.learnt.add(name)

    def _with_named(self, named: list[NamedSignal], device: Device) -> Device:
        signals = {(s.source, s.message, s.signal): s for s in device.named_signals}
        for each in named:
            known = signals.setdefault((each.source, each.message, each.signal), each)
            if each.like_degrees:
                signals[each.source, each.message, each.signal] = each
            if known.unit != each.unit:
                raise OdolakeError(
                    f"its {each.signal} is in {each.unit or 'no unit'}, but this device's earlier"
                    f" files have it in {known.unit or 'no unit'}; rename the column"
                )
        if len(signals) > _MOST_NAMED_SIGNALS:
            raise OdolakeError(f"a device may have at most {_MOST_NAMED_SIGNALS:,} named signals")
        device = replace(device, named_signals=tuple(signals.values()))
        return with_roles(self._home.vault, self._directory.tenant.name, device)

    def _recipe(self, device: Device, options: ReadOptions, content: str) -> str:
        tenant = self._directory.tenant
        dbcs = [(use.bus, use.digest) for use in device.dbcs]
        times = options.start_us, options.keep_dated, options.zone, options.day_first
        settings = tenant.location, dbcs, device.given_roles, times, options.time_column
        made_with = content, self._version, settings
        return tenant.hash("recipe", msgspec.msgpack.encode(made_with))


def _check_not_moved(old: Stream, new: Imported, device: Device) -> None:
    """Tombstones are periods, so other times would take erased data out from under them."""
    erased = any(t.from_us <= old.last_us and old.first_us < t.to_us for t in device.tombstones)
    if erased and not new.first_us <= old.first_us <= old.last_us <= new.last_us:
        raise OdolakeError("data of this file was erased, so it cannot be given other times")
