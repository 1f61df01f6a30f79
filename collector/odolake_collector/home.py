"""$ODOLAKE_HOME: the collector's configuration, and where its state lives."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import msgspec

from odolake_collector import environment
from odolake_collector.broker.authority import Authority, find_authority
from odolake_collector.storage import Store, open_store
from odolake_collector.vault import Tenant, Vault
from odolake_wire.broker import Broker
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import Settings, convert_settings, load_settings

if TYPE_CHECKING:
    from odolake_collector.lake.table import Table, TableSpec

CONFIG_NAME = "odolake.toml"
Port = Annotated[int, msgspec.Meta(ge=1, le=65_535)]


class Config(Settings, frozen=True):
    """odolake.toml. Each place is an s3:// URL or a folder, relative to the home."""

    lake: str = "lake"  # a folder or `s3://BUCKET/PREFIX`; tables are at `LAKE/TENANT/TABLE`
    vault: str = "vault"  # the same, for keys and pseudonyms; never inside the lake
    archive: str | None = None  # the same, for raw batches; `archive`, or `VAULT/archive` on S3
    broker: Broker | None = None  # without it, that of `broker init`, or else the embedded one
    embedded_port: Port = 1883  # of the embedded broker; whatever listens there already is used


@dataclass(frozen=True)
class Home:
    folder: Path
    config: Config

    @classmethod
    def open(cls, folder: Path | None = None) -> Self:
        folder = (folder or default_folder()).absolute()
        document = environment.laid_over(_saved(folder))
        origin = f"{folder / CONFIG_NAME} with {', '.join(environment.in_use())}"
        return cls(folder, convert_settings(document, Config, origin))

    def __post_init__(self) -> None:
        self.check_lake(self.config.lake)

    def save(self) -> None:
        document = environment.taken_from(msgspec.to_builtins(self.config), _saved(self.folder))
        # Private, because it may hold the broker's password.
        open_store(str(self.folder), private=True).put(CONFIG_NAME, msgspec.toml.encode(document))

    @cached_property
    def vault(self) -> Vault:
        return Vault(open_store(self.resolve(self.config.vault), private=True))

    @cached_property
    def authority(self) -> Authority | None:
        """Of the broker that `odolake broker init` set up, unless another broker is configured."""
        return None if self.config.broker else find_authority(self.vault)

    @cached_property
    def broker(self) -> Broker:
        """As the collector reaches it. Its files are relative to `folder`."""
        if self.authority:
            return self.authority.for_collector(self.folder)
        return self.config.broker or Broker(url=f"mqtt://127.0.0.1:{self.config.embedded_port}")

    @property
    def vehicle_broker(self) -> Broker:
        """Where vehicles reach it; the collector's password and certificate are not theirs."""
        return Broker(url=self.authority.vehicle_url if self.authority else self.broker.url)

    def lake(self, tenant: Tenant) -> Store:
        if tenant.lake:
            return open_store(tenant.lake)
        return open_store(self.resolve(self.config.lake)).child(tenant.name)

    def table(self, tenant: Tenant, spec: "TableSpec") -> "Table":
        from odolake_collector.lake.table import Table

        return Table(self.lake(tenant).child(spec.name), spec)

    def archive(self, tenant: Tenant) -> Store:
        return open_store(self.places["archive"], private=True).child(tenant.name)

    @property
    def places(self) -> dict[str, str]:
        """The folder or URL of the lake, the vault and the archive."""
        lake, vault = self.resolve(self.config.lake), self.resolve(self.config.vault)
        default = f"{vault}/archive" if vault.startswith("s3://") else "archive"
        archive = self.resolve(self.config.archive or default)
        return {"lake": lake, "vault": vault, "archive": archive}

    def resolve(self, place: str) -> str:
        if "://" in place:
            return place.rstrip("/")
        return os.path.normpath(self.folder / Path(place).expanduser())

    def check_lake(self, lake: str) -> None:
        """Refuses a lake that would hold the vault or the archive."""
        lake = self.resolve(lake)
        dangers = {
            "vault": "whoever reads the lake could undo its pseudonyms",
            "archive": "the upkeep of one could delete the files of the other",
        }
        for name, danger in dangers.items():
            if f"{self.places[name]}/".startswith(f"{lake}/"):
                raise OdolakeError(
                    f"the {name} ({self.places[name]}) lies inside the lake ({lake}), where"
                    f" {danger}; give them separate folders, prefixes or buckets"
                )


def _saved(folder: Path) -> Any:
    path = folder / CONFIG_NAME
    return msgspec.to_builtins(load_settings(path, Config)) if path.exists() else {}


def default_folder() -> Path:
    return Path(os.environ.get("ODOLAKE_HOME") or "odolake-home")
