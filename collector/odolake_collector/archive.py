"""Raw batches, kept for a while so that they can be decoded again with a better DBC.

One bundle holds the batches of one commit. Each vehicle's part of it is encrypted under that
vehicle's own key, which never leaves the vault: destroying the key destroys the data.
"""

import datetime as dt
import hashlib
import os
import secrets
from collections.abc import Sequence

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from odolake_collector.storage import Store, delete_days
from odolake_collector.vault import Vehicle

_NONCE_BYTES = 12


class Archived(msgspec.Struct, frozen=True, array_like=True):
    stream: str
    sequence: int
    packed: bytes
    offset_us: int
    estimated: bool
    first_us: int
    last_us: int


class Section(msgspec.Struct, frozen=True, array_like=True):
    """One vehicle's batches."""

    key_id: bytes
    sealed: bytes

    @classmethod
    def of(cls, vehicle: Vehicle, batches: Sequence[Archived]) -> "Section":
        nonce, plain = os.urandom(_NONCE_BYTES), msgspec.msgpack.encode(batches)
        return cls(key_id(vehicle), nonce + AESGCM(vehicle.archive_key).encrypt(nonce, plain, None))

    def open(self, vehicle: Vehicle) -> list[Archived]:
        nonce, body = self.sealed[:_NONCE_BYTES], self.sealed[_NONCE_BYTES:]
        plain = AESGCM(vehicle.archive_key).decrypt(nonce, body, None)
        return msgspec.msgpack.decode(plain, type=list[Archived])


class Bundle(msgspec.Struct, frozen=True, array_like=True):
    format: int = 1
    sections: list[Section] = []


def key_id(vehicle: Vehicle) -> bytes:
    return hashlib.sha256(vehicle.archive_key).digest()[:12]


def store_bundle(archive: Store, sections: list[Section]) -> str:
    """Filed under the day of arrival, from which it expires."""
    key = f"{dt.datetime.now(dt.UTC).date()}/{secrets.token_hex(12)}.bundle"
    archive.put(key, msgspec.msgpack.encode(Bundle(sections=sections)))
    return key


def read_bundle(content: bytes | None) -> list[Section]:
    return msgspec.msgpack.decode(content, type=Bundle).sections if content else []


def expire(archive: Store, days: int, today: dt.date) -> None:
    delete_days(archive, before=today - dt.timedelta(days) if days else dt.date.max)
