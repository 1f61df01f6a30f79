"""One page of a file, overwritten in place and never synced.

A kill leaves it whole, since the kernel has it. A full card still takes it, since it needs no new
room. It is not mapped into memory, because a card that turned read-only would then end the agent.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path

PAGE_BYTES = 4096
_CHECK_BYTES = 4


class Page:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> bytes | None:
        """The text, padded with spaces. None if there is none, or if a power cut tore it."""
        with suppress(OSError):
            content = self._path.read_bytes()
            check, text = content[:_CHECK_BYTES], content[_CHECK_BYTES:]
            if check == _check(text):
                return text
        return None

    def write(self, text: bytes) -> None:
        text = text.ljust(PAGE_BYTES - _CHECK_BYTES)
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, _check(text) + text)
            finally:
                os.close(descriptor)


def _check(text: bytes) -> bytes:
    return zlib.crc32(text).to_bytes(_CHECK_BYTES)
