"""`odolake import`: many files, each for its device. One bad file stops no other."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from odolake_collector.fleet.devices import list_in_catalog, set_device
from odolake_collector.home import Home
from odolake_collector.importers.exports import ReadOptions, canedge_message
from odolake_collector.importers.find import Found, find_files
from odolake_collector.importers.recording import Recording
from odolake_collector.importers.store import Imported, Importer
from odolake_collector.vault import Tenant
from odolake_dbc.dbc_file import DbcFile
from odolake_wire.errors import OdolakeError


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

    def advance(done: int, share: float) -> None:
        on_progress((done + share) / len(files))

    try:
        for done, found in enumerate(files):
            yield from run.file(found, partial(advance, done))
            advance(done, 1)
    finally:
        run.list_new_signals()


class _Run:
    def __init__(self, home: Home, tenant: Tenant, request: Request, options: ReadOptions) -> None:
        self._home, self._tenant, self._request, self._options = home, tenant, request, options
        self._importer = Importer(home, tenant)
        self._prepared: set[str] = set()
        self._listed: set[Hashable] = set()

    def file(self, found: Found, on_progress: Callable[[float], None]) -> Iterator[Outcome]:
        options = replace(self._options, name=found.name, message=canedge_message(found.absolute))
        path = Path(found.location)
        try:
            with found.local() as path:
                for name, recording in self._parts(found, Recording(path, options)):
                    try:
                        self._prepare(name)
                        imported = self._importer.store(name, recording, on_progress)
                    except OdolakeError as error:
                        yield Outcome(found.location, name, error=_in_words(error, str(path)))
                    else:
                        yield Outcome(found.location, name, imported)
        except (OdolakeError, OSError) as error:
            yield Outcome(found.location, error=_in_words(error, str(path)))

    def list_new_signals(self) -> None:
        names = self._importer.learnt
        devices = (self._home.vault.device(self._tenant.name, name) for name in names)
        for device in {device.reading: device for device in devices}.values():
            list_in_catalog(self._home, self._tenant, device)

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
