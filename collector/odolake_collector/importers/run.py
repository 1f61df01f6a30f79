"""`odolake import`: many files, each for its device. One bad file stops no other."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from odolake_collector.fleet.devices import set_device
from odolake_collector.home import Home
from odolake_collector.importers.exports import ReadOptions, canedge_message
from odolake_collector.importers.find import Found, find_files
from odolake_collector.importers.imported import Imported
from odolake_collector.importers.recording import Recording
from odolake_collector.importers.store import Importer, Progress, Result
from odolake_collector.lake.catalog import CATALOG, catalog_rows, update_catalog
from odolake_collector.meanings import described, signals_of
from odolake_collector.protect import guard_of
from odolake_collector.vault import Tenant
from odolake_dbc.dbc_file import DbcFile
from odolake_wire.errors import OdolakeError

# A commit costs as much as many small files. These bound what a crash or an erasure makes us redo.
_FILES_A_COMMIT, _BYTES_A_COMMIT = 100, 32 << 20


@dataclass(frozen=True)
class Request:
    paths: Sequence[str]
    device: str | None = None
    device_from: Literal["folder", "column"] | None = None  # such devices are added if new
    options: ReadOptions = field(default_factory=ReadOptions)
    dbcs: Sequence[DbcFile] = ()  # if given, they become those of each device
    roles: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    location: str
    device: str | None = None
    imported: Imported | None = None
    error: str | None = None


def import_files(
    home: Home,
    tenant: Tenant,
    request: Request,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Iterator[Outcome]:
    """Imports as it is iterated. `on_progress` gets the share of the files that is done."""
    if request.device:
        home.vault.device(tenant.name, request.device)
    files: list[Found] = []
    for path in request.paths:
        try:
            files += find_files(path)
        except (OdolakeError, OSError) as error:
            yield Outcome(path, error=_in_words(error, path))
    # One start cannot be that of several drives, so it must not move those that know their own.
    keep_dated = request.options.start_us is not None and len(files) > 1
    run = _Run(home, tenant, request, replace(request.options, keep_dated=keep_dated))

    reached = 0.0

    def advance(done: int, share: float) -> None:
        nonlocal reached
        reached = max(reached, (done + share) / len(files))
        on_progress(reached)

    try:
        for done, found in enumerate(files):
            yield from run.file(found, partial(advance, done))
        yield from run.store_waiting()
    finally:
        run.close()


@dataclass(frozen=True)
class _File:
    found: Found
    device: str
    recording: Recording
    on_progress: Progress

    def outcome(self, result: Result) -> Outcome:
        if isinstance(result, Imported):
            return Outcome(self.found.location, self.device, result)
        error = _in_words(result, str(self.recording.path))
        device = self.device if isinstance(result, OdolakeError) else None
        return Outcome(self.found.location, device, error=error)


class _Run:
    def __init__(self, home: Home, tenant: Tenant, request: Request, options: ReadOptions) -> None:
        self._home, self._tenant, self._request, self._options = home, tenant, request, options
        self._importer = Importer(home, tenant)
        self._prepared: set[str] = set()
        self._listed: set[Hashable] = set()
        self._waiting: list[_File] = []  # of one device
        self._waiting_bytes = 0
        self._copies = ExitStack()  # of the waiting files that came from S3

    def file(self, found: Found, on_progress: Progress) -> Iterator[Outcome]:
        """The outcomes that are known by now. A small file waits for others to share a commit."""
        options = replace(self._options, name=found.name, message=canedge_message(found.absolute))
        path = Path(found.location)
        try:
            with ExitStack() as copy:
                path = copy.enter_context(found.local())
                for name, recording in self._parts(found, Recording(path, options)):
                    yield from self._add(_File(found, name, recording, on_progress))
                self._waiting_bytes += path.stat().st_size
                self._copies.push(copy.pop_all())
        except (OdolakeError, OSError) as error:
            yield from self.store_waiting()
            yield Outcome(found.location, error=_in_words(error, str(path)))
        if len(self._waiting) >= _FILES_A_COMMIT or self._waiting_bytes >= _BYTES_A_COMMIT:
            yield from self.store_waiting()

    def _add(self, file: _File) -> Iterator[Outcome]:
        if self._waiting and self._waiting[0].device != file.device:
            yield from self.store_waiting()
        try:
            self._prepare(file.device)
        except OdolakeError as error:
            yield file.outcome(error)
            return
        self._waiting.append(file)
        if self._request.device_from == "column":  # its rows last only until the next are taken
            yield from self.store_waiting()

    def store_waiting(self) -> Iterator[Outcome]:
        files, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if files:
            parts = [(file.recording, file.on_progress) for file in files]
            results = self._importer.store(files[0].device, parts)
            for file, result in zip(files, results, strict=True):
                file.on_progress(1)
                yield file.outcome(result)
        self._copies.close()

    def close(self) -> None:
        """Lists in the catalog the signals that the files brought."""
        self._copies.close()
        names = self._importer.learnt
        devices = (self._home.vault.device(self._tenant.name, name) for name in names)
        for device in {device.reading: device for device in devices}.values():
            guard = guard_of(self._home.vault, self._tenant, device)
            signals = signals_of(described(self._home.vault, self._tenant.name, device))
            stored = ((m, signal) for m, signal in signals if guard.stores(m.name, signal.name))
            rows = catalog_rows(stored, device.roles)
            update_catalog(self._home.table(self._tenant, CATALOG), rows)

    def _parts(self, found: Found, recording: Recording) -> Iterable[tuple[str, Recording]]:
        """Each device that the file holds data of, and that device's part."""
        if self._request.device:
            return [(self._request.device, recording)]
        if self._request.device_from == "column":
            return recording.by_vehicle()
        if "/" not in found.inside:
            raise OdolakeError("it lies in no device's folder; give the folder above the devices")
        return [(found.inside.partition("/")[0], recording)]

    def _prepare(self, name: str) -> None:
        request = self._request
        if (request.device_from or request.dbcs or request.roles) and name not in self._prepared:
            set_device(self._home, self._tenant, name, request.dbcs, request.roles, self._listed)
            self._prepared.add(name)


def _in_words(error: OdolakeError | OSError, path: str) -> str:
    """Without the file's path, which the caller shows, and which may be that of a copy."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.removeprefix(f"{path}: ").replace(f"{path} ", "it ", 1)
