"""Tables that wait in a temporary file, so that sorting them by a key takes little memory."""

import os
import pickle
from collections.abc import Iterator
from typing import IO, Any


class Shelf:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[str, list[int]] = {}

    def put(self, key: str, table: Any) -> None:
        self._offsets.setdefault(key, []).append(self._file.seek(0, os.SEEK_END))
        pickle.dump(table, self._file, pickle.HIGHEST_PROTOCOL)

    def tables(self, key: str) -> Iterator[Any]:
        for offset in self._offsets.get(key, ()):
            self._file.seek(offset)
            yield pickle.load(self._file)
