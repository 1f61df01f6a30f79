"""The whole vault as one file, encrypted under a passphrase."""

import os

import msgspec
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from odolake_collector.storage import overlapped
from odolake_collector.vault.vault import Vault
from odolake_wire.errors import OdolakeError

_MAGIC = b"odolake vault 1\n"
_SALT_BYTES = 16
_PARTS = ("broker", "tenants", "audit")
_SHORTEST_PASSPHRASE = 12


def back_up(vault: Vault, passphrase: str) -> bytes:
    if len(passphrase) < _SHORTEST_PASSPHRASE:
        raise OdolakeError(f"choose a passphrase of {_SHORTEST_PASSPHRASE} characters or more")
    entries = (entry for part in _PARTS for entry in vault.store.entries(part))
    keys = [entry.key for entry in entries if not entry.key.endswith(".draft")]
    if not keys:
        raise OdolakeError(f"the vault at {vault.store.url} is empty; is ODOLAKE_HOME right?")
    contents = zip(keys, overlapped(vault.store, vault.store.get, keys), strict=True)
    objects = {key: content for key, content in contents if content is not None}
    plain, salt = zstandard.compress(msgspec.msgpack.encode(objects)), os.urandom(_SALT_BYTES)
    return _MAGIC + salt + _cipher(passphrase, salt).encrypt(salt[:12], plain, _MAGIC)


def restore(vault: Vault, backup: bytes, passphrase: str) -> None:
    """Only into a vault that has no tenants, so that nothing newer is written over."""
    if vault.tenants():
        raise OdolakeError(f"the vault at {vault.store.url} has tenants; restore into an empty one")
    salt, sealed = backup[len(_MAGIC) :][:_SALT_BYTES], backup[len(_MAGIC) + _SALT_BYTES :]
    if not backup.startswith(_MAGIC) or not sealed:
        raise OdolakeError("this is not a file that `odolake vault backup` wrote")
    try:
        plain = _cipher(passphrase, salt).decrypt(salt[:12], sealed, _MAGIC)
    except InvalidTag:
        raise OdolakeError("the passphrase is wrong, or the backup is damaged") from None
    objects = msgspec.msgpack.decode(zstandard.decompress(plain), type=dict[str, bytes])
    # The tenants' own records last: until then, a restore that was cut short can be run again.
    last = {key for key in objects if key.endswith("/tenant.json")}
    for keys in (objects.keys() - last, last):
        list(overlapped(vault.store, lambda key: vault.store.put(key, objects[key]), keys))


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(passphrase.encode()))
