"""What the vault holds of the broker. A collector needs nothing else to connect."""

from pathlib import Path

import msgspec

from odolake_collector.storage import open_store
from odolake_collector.vault import Tenant, Vault
from odolake_wire.broker import Broker
from odolake_wire.errors import OdolakeError

KEY = "broker/authority.json"
CA_NAME = "broker-ca.pem"
COLLECTOR = "odolake-collector"  # it has no dot, so it is no device's address


class Identity(msgspec.Struct, frozen=True):
    certificate: str
    key: str

    @property
    def pem(self) -> bytes:
        """Both in one file, so that they are replaced together."""
        return (self.certificate + self.key).encode()


class Authority(msgspec.Struct, frozen=True):
    vehicle_url: str
    collector_url: str
    issuer: Identity  # signs the broker's certificate and the devices'
    collector: Identity  # self-signed, so that no device's certificate opens the collectors' port

    def for_collector(self, folder: Path) -> Broker:
        """Puts its files under `folder`, because OpenSSL reads a key only from a file."""
        store = open_store(str(folder / "tls"), private=True)
        store.update(CA_NAME, lambda _: self.issuer.certificate.encode())
        store.update("collector.pem", lambda _: self.collector.pem)
        return Broker(
            url=self.collector_url, ca_file=f"tls/{CA_NAME}", cert_file="tls/collector.pem"
        )


def find_authority(vault: Vault) -> Authority | None:
    content = vault.store.get(KEY)
    return None if content is None else decode_authority(vault, content)


def decode_authority(vault: Vault, content: bytes) -> Authority:
    try:
        return msgspec.json.decode(content, type=Authority)
    except msgspec.DecodeError as error:
        raise OdolakeError(f"{vault.store.url}/{KEY} is damaged ({error}); restore it") from error


def serial_of(tenant: Tenant, device: str, key_id: int) -> int:
    """A certificate goes with a key, so the device's record tells which ones are revoked."""
    return int(tenant.hash("certificate", device, str(key_id)), 16) + 1
