"""Files into the lake. Several may share a commit; each has all its rows or none, never twice."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from itertools import chain, pairwise

import msgspec
from msgspec.structs import replace

from odolake_collector.ahead import ahead
from odolake_collector.home import Home
from odolake_collector.importers.commit import NextCommitError, SharedCommit
from odolake_collector.importers.exports import ReadOptions
from odolake_collector.importers.imported import Imported
from odolake_collector.importers.pool import FileRows, Pool
from odolake_collector.importers.recording import Recording, with_head
from odolake_collector.ingest.directory import Directory
from odolake_collector.ingest.reading import Readings
from odolake_collector.ingest.rows import UndecodableError
from odolake_collector.lake.ledger import Stream, StreamKey
from odolake_collector.lake.rewrite import until_fresh
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.meanings import with_roles
from odolake_collector.vault import Device, NamedSignal, Tenant
from odolake_wire.errors import OdolakeError
from odolake_wire.messages import MAX_SEQUENCE

_MOST_NAMED_SIGNALS = 20_000  # of one device
_TRIES_A_FILE = 3  # or files that all overlap would each be opened for every commit


Result = Imported | OdolakeError | OSError
Progress = Callable[[float], None]
File = tuple[Recording, Progress]


class Importer:
    def __init__(self, home: Home, tenant: Tenant) -> None:
        self._home, self._table = home, home.table(tenant, SIGNALS)
        self._directory = Directory(home.vault, tenant)
        self._readings = Readings(home.vault)
        self._version = version("odolake")
        self.learnt: set[str] = set()  # devices that showed signals that the catalog lacks

    def store(self, name: str, files: Sequence[File]) -> Iterator[Result]:
        """The result of each of one device's files, in order, once it is committed."""
        results: dict[int, Result] = {}
        for number in range(len(files)):
            if number not in results:
                waiting = {n: file for n, file in enumerate(files) if n not in results}
                try:
                    results |= until_fresh(partial(self._store_some, name, waiting))
                except (OdolakeError, OSError) as error:
                    results |= dict.fromkeys(waiting, error)
            yield results[number]

    def _store_some(self, name: str, files: dict[int, File]) -> dict[int, Result]:
        """The first, and those that can share its commit: of logs that each overlap the one
        before, every other."""
        directory = self._directory
        device = self._home.vault.device(directory.tenant.name, name)
        commit = SharedCommit(self._table, StreamKey.of(directory.tenant, device, b""))
        directory.follow(commit.before.epochs)
        directory.look_up(name)
        pool = Pool(commit, directory.tenant, self._readings)
        results: dict[int, Result] = {}
        for tried, (number, file) in enumerate(files.items(), 1):
            try:
                results[number] = self._stage(name, *file, pool)
            except NextCommitError:
                if tried > _TRIES_A_FILE * len(results):
                    break
            except (OdolakeError, OSError) as error:
                results[number] = error
            pool.gather()
        try:
            pool.carry_out()
        except UndecodableError:  # alone, each file has its own result
            if len(files) == 1:
                raise
            return {number: next(self.store(name, [file])) for number, file in files.items()}
        return results

    def _stage(
        self, name: str, recording: Recording, on_progress: Progress, pool: Pool
    ) -> Imported:
        tenant, device, commit = self._directory.tenant, self._directory.devices[name], pool.commit
        content = StreamKey.of(tenant, device, recording.stream).stream
        recipe = self._recipe(device, recording.options, content)
        if commit.touches(recipe, content):
            raise NextCommitError
        if commit.holds(recipe):
            return Imported(unchanged="")
        first_records, batches = with_head(recording.batches())
        head = tenant.hash("head", first_records)
        # The same recording, saved another way or since grown, takes its twin's place.
        stream, twin = commit.twin(content, head)
        if commit.touches(stream, head):
            raise NextCommitError
        rows = FileRows(pool, stream, Imported(recording.format))
        result = rows.imported
        for part, following in pairwise(chain(ahead(batches), [None])):
            assert part
            batch, named = part
            # The files of a CANedge lake have a message each, and so all overlap.
            if not recording.options.message:
                first_us, last_us = batch.span_us()
                span_us = min(first_us, result.first_us), last_us + (following is not None)
                rows.overlap.streams |= commit.beside(stream, *span_us)
            self._learn(name, named)
            rows.add(batch, self._directory.pieces(name, batch, stream))
            on_progress(recording.progress())
        if twin.head == head and twin.content != content and result.last_us < twin.last_us:
            return Imported(unchanged=", as part of a longer file")
        _check_not_moved(twin, result, self._directory.devices[name])
        rows.keep()
        result.tally.skipped.update(recording.skipped)
        result.notes = recording.notes
        # It claims every sequence, so that a replay of the same file adds nothing.
        whole = Stream((0, MAX_SEQUENCE), result.first_us, result.last_us)
        whole = replace(whole, recipe=recipe, content=content, head=head)
        commit.stage(stream, whole, rows.overlap.shared)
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
