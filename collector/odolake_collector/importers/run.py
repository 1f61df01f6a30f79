"""`odolake import`: many files, each for its device. One bad file stops no other."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from odolake_collector.fleet.devices import list_in_catalog, set_device
from odolake_collector.home import Home
from odolake_collector.importers.exports import ReadOptions
from odolake_collector.importers.find import Found, find_files
from odolake_collector.importers.recording import Recording, options_for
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
    importer, prepared, listed = Importer(home, tenant), set[str](), set[Hashable]()

    def prepare(name: str) -> None:
        wanted = request.device_from or request.dbcs or request.roles
        if wanted and name not in prepared:
            set_device(home, tenant, name, request.dbcs, request.roles, listed)
            prepared.add(name)

    try:
        for done, found in enumerate(files):

            def advance(share: float, done: int = done) -> None:
                on_progress((done + share) / len(files))

            try:
                with found.local() as local:
                    for name, options in _parts(found, local, request):
                        prepare(name)
                        imported = importer.store(name, local, options, advance)
                        yield Outcome(found.location, name, imported)
            except (OdolakeError, OSError) as error:
                yield Outcome(found.location, error=_in_words(error, found.location))
            advance(1)
    finally:
        devices = (home.vault.device(tenant.name, name) for name in importer.learnt)
        for device in {device.reading: device for device in devices}.values():
            list_in_catalog(home, tenant, device)


def _parts(found: Found, path: Path, request: Request) -> Iterator[tuple[str, ReadOptions]]:
    """Each device that the file holds data of, and how to read that device's part."""
    options = options_for(found, request.options)
    if request.device:
        yield request.device, options
    elif request.device_from == "folder":
        if "/" not in found.inside:
            raise OdolakeError("it lies in no device's folder; give the folder above the devices")
        yield found.inside.partition("/")[0], options
    else:
        column, vehicles = Recording(path, options).vehicles
        if column is None:
            raise OdolakeError("it has no column that names a vehicle; give DEVICE instead")
        for vehicle in vehicles:
            yield vehicle, replace(options, where=(*options.where, (column, vehicle)))


def _in_words(error: OdolakeError | OSError, location: str) -> str:
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.removeprefix(f"{location}: ").replace(f"{location} ", "it ", 1)
