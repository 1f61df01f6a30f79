"""$ODOLAKE_HOME: the collector's configuration, and where its state lives."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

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


class Config(Settings, frozen=True):
    """odolake.toml. Each place is an s3:// URL or a folder, relative to the home."""

    lake: str = "lake"
    vault: str = "vault"
    archive: str | None = None  # beside a vault on S3, else the folder `archive`
    broker: Broker | None = None  # if None, that of `broker init`, or else one on loopback
    embedded_port: int = 1883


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
        self.check_apart_from_vault(self.config.lake)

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
        vault = self.resolve(self.config.vault)
        default = f"{vault}/archive" if vault.startswith("s3://") else "archive"
        url = self.resolve(self.config.archive or default)
        return open_store(url, private=True).child(tenant.name)

    def resolve(self, place: str) -> str:
        if "://" in place:
            return place.rstrip("/")
        return os.path.normpath(self.folder / Path(place).expanduser())

    def check_apart_from_vault(self, lake: str) -> None:
        lake, vault = self.resolve(lake), self.resolve(self.config.vault)
        if f"{vault}/".startswith(f"{lake}/"):
            raise OdolakeError(
                f"the vault ({vault}) lies inside the lake ({lake}), where whoever reads the lake"
                " could undo its pseudonyms; give them separate folders, prefixes or buckets"
            )


def _saved(folder: Path) -> Any:
    path = folder / CONFIG_NAME
    return msgspec.to_builtins(load_settings(path, Config)) if path.exists() else {}


def default_folder() -> Path:
    return Path(os.environ.get("ODOLAKE_HOME") or "odolake-home")
