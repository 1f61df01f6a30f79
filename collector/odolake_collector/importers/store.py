"""Files into the lake. Several may share a commit; each has all its rows or none, never twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from odolake_collector.home import Home
from odolake_collector.importers.commit import SharedCommit
from odolake_collector.importers.exports import ReadOptions
from odolake_collector.importers.recording import Part, Recording, with_head
from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import RowWriter
from odolake_collector.lake.ledger import Stream, StreamKey
from odolake_collector.lake.rewrite import until_fresh
from odolake_collector.lake.signals import SIGNALS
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


Result = Imported | OdolakeError | OSError
Progress = Callable[[float], None]


class _NextCommitError(Exception):
    """What becomes of this file depends on one that is staged."""


class Importer:
    def __init__(self, home: Home, tenant: Tenant) -> None:
        self._home, self._table = home, home.table(tenant, SIGNALS)
        self._directory = Directory(home.vault, tenant)
        self._readings = Readings(home.vault)
        self._version = version("odolake")
        self.learnt: set[str] = set()  # devices that showed signals that the catalog lacks

    def store(self, name: str, files: Sequence[tuple[Recording, Progress]]) -> Iterator[Result]:
        """The result of each of one device's files, in order, once it is committed."""
        while files:
            try:
                results = until_fresh(partial(self._store_first, name, files))
            except (OdolakeError, OSError) as error:
                results = [error] * len(files)
            yield from results
            files = files[len(results) :]

    def _store_first(self, name: str, files: Sequence[tuple[Recording, Progress]]) -> list[Result]:
        """As many as can share a commit."""
        directory = self._directory
        device = self._home.vault.device(directory.tenant.name, name)
        commit = SharedCommit(self._table, StreamKey.of(directory.tenant, device, b""))
        directory.follow(commit.before.epochs)
        directory.look_up(name)
        rows = self._writer()
        results: list[Result] = []
        staged: dict[str, Imported] = {}
        for recording, on_progress in files:
            own = self._writer()  # so that a file that fails halfway leaves nothing among others
            try:
                stream, result = self._stage(name, recording, on_progress, commit, own)
            except _NextCommitError:
                break
            except (OdolakeError, OSError) as error:
                results.append(error)
                continue
            results.append(result)
            if stream:
                staged[stream] = result
                rows.take_over(own)
        for stream in commit.carry_out(rows.finish()):
            staged[stream].replaced = True
        return results

    def _stage(
        self,
        name: str,
        recording: Recording,
        on_progress: Progress,
        commit: SharedCommit,
        writer: RowWriter,
    ) -> tuple[str | None, Imported]:
        """With the stream that it is staged as, if it has anything to add."""
        tenant, device = self._directory.tenant, self._directory.devices[name]
        content = StreamKey.of(tenant, device, recording.stream).stream
        recipe = self._recipe(device, recording.options, content)
        if commit.touches(recipe, content):
            raise _NextCommitError
        if commit.holds(recipe):
            return None, Imported(unchanged="")
        first_records, batches = with_head(recording.batches())
        head = tenant.hash("head", first_records)
        # The same recording, saved another way or since grown, takes its twin's place.
        stream, twin = commit.twin(content, head)
        if commit.touches(stream, head):
            raise _NextCommitError
        result = self._read(name, stream, recording, batches, on_progress, writer)
        if twin.head == head and twin.content != content and result.last_us < twin.last_us:
            return None, Imported(unchanged=", as part of a longer file")
        _check_not_moved(twin, result, self._directory.devices[name])
        # It claims every sequence, so that a replay of the same file adds nothing.
        whole = Stream((0, MAX_SEQUENCE), result.first_us, result.last_us)
        commit.stage(stream, replace(whole, recipe=recipe, content=content, head=head))
        return stream, result

    def _writer(self) -> RowWriter:
        return RowWriter(self._table, self._directory.tenant, self._readings)

    def _read(
        self,
        name: str,
        stream: str,
        recording: Recording,
        batches: Iterable[Part],
        on_progress: Progress,
        writer: RowWriter,
    ) -> Imported:
        result = Imported(recording.format, tally=writer.tally)
        for batch, named in batches:
            first_us, last_us = batch.span_us()
            result.first_us = min(result.first_us, first_us)
            result.last_us = max(result.last_us, last_us)
            result.samples += len(batch.samples)
            self._learn(name, named)
            pieces = self._directory.pieces(name, batch, stream)
            result.dropped += len(batch) - sum(len(piece.batch) for piece in pieces)
            for piece in pieces:
                writer.add(piece)
            on_progress(recording.progress())
        writer.decode()
        result.values = writer.values
        result.tally.skipped.update(recording.skipped)
        result.notes, result.withheld = recording.notes, writer.withheld
        return result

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
