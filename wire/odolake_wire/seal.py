"""Authenticated encryption between one device and the collector; the broker is not trusted."""

import os
import struct
from collections.abc import Mapping
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from odolake_wire.errors import Reason, RefusedError
from odolake_wire.topics import Address

VERSION = 1
KEY_BYTES = 32
MAX_SEALED_BYTES = 128_000

_HEADER = struct.Struct("<BBH12s")  # version, kind, key id, nonce


class Kind(IntEnum):
    """Each kind travels one way only, so no message can be reflected to its sender."""

    BATCH = 1
    ACKNOWLEDGEMENT = 2
    TIME_REQUEST = 3
    TIME_REPLY = 4
    PROFILE = 5


_KINDS = {kind.value: kind for kind in Kind}


def seal(address: Address, key_id: int, key: bytes, kind: Kind, plain: bytes) -> bytes:
    # ChaCha20, because the Raspberry Pi 3, 4 and Zero have no AES instructions.
    nonce = os.urandom(12)
    header = _HEADER.pack(VERSION, kind, key_id, nonce)
    return header + ChaCha20Poly1305(key).encrypt(nonce, plain, _associated(address, header))


def unseal(address: Address, keys: Mapping[int, bytes], sealed: bytes) -> tuple[Kind, int, bytes]:
    """The kind, the id of the key that was used, and the content."""
    if len(sealed) > MAX_SEALED_BYTES:
        raise RefusedError(Reason.TOO_LARGE, f"{len(sealed)} bytes; limit {MAX_SEALED_BYTES}")
    if len(sealed) < _HEADER.size:
        raise RefusedError(Reason.BROKEN_SEAL, "shorter than its header")
    version, kind, key_id, nonce = _HEADER.unpack_from(sealed)
    if version != VERSION or kind not in _KINDS:
        raise RefusedError(Reason.UNKNOWN_VERSION, f"seal format {version}, kind {kind}")
    if key_id not in keys:
        raise RefusedError(Reason.UNKNOWN_KEY, f"key {key_id}")
    header, body = sealed[: _HEADER.size], sealed[_HEADER.size :]
    try:
        plain = ChaCha20Poly1305(keys[key_id]).decrypt(nonce, body, _associated(address, header))
    except InvalidTag:
        raise RefusedError(Reason.BROKEN_SEAL) from None
    return _KINDS[kind], key_id, plain


def _associated(address: Address, header: bytes) -> bytes:
    return header + str(address).encode()
