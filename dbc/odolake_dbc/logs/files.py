"""A file's content, whether or not it is packed with gzip."""

import gzip
import hashlib
import io
import os
import zlib
from pathlib import Path
from typing import Any

from odolake_wire.errors import OdolakeError


def open_bytes(path: Path) -> io.BufferedReader:
    """A gzip file that was cut short gives what it holds, as a plain one does."""
    try:
        return io.BufferedReader(_Unpacked(path)) if is_gzip(path) else path.open("rb")
    except OSError as error:
        raise OdolakeError(f"{path} cannot be read: {error.strerror}") from error


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"


def content_id(path: Path) -> bytes:
    """The same for the same content, under any name, packed or not."""
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def share_read(file: io.BufferedReader) -> float:
    """From 0 to 1. It asks the descriptor, because a packed file does not know its own length."""
    descriptor = file.fileno()
    return os.lseek(descriptor, 0, os.SEEK_CUR) / max(os.fstat(descriptor).st_size, 1)


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._packed = gzip.GzipFile(path)

    def readinto(self, buffer: Any) -> int:
        try:
            return self._packed.readinto1(buffer)
        except EOFError:
            return 0
        except (gzip.BadGzipFile, zlib.error) as error:
            raise OdolakeError(
                f"{self.name} is a damaged gzip file ({error}). Copy it from its source again."
            ) from error

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._packed.seek(offset, whence)

    def fileno(self) -> int:
        return self._packed.fileno()

    def close(self) -> None:
        self._packed.close()
        super().close()
