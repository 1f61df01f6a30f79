"""The linked blocks that an MF4 file is made of, and the data that they hold."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from odolake_wire.errors import OdolakeError

try:  # three times as fast, but not built for every gateway
    from isal import isal_zlib as zlib
except ImportError:
    import zlib  # type: ignore[no-redef]

Bytes = NDArray[np.uint8]
_HEADER = struct.Struct("<4s4xQQ")
_ZIPPED = struct.Struct("<2sBxIQQ")
_PLAIN = (b"##DT", b"##SD", b"##DV")
_MAX_BODY_BYTES = 4096  # more than any field that is read
_MAX_UNZIPPED_BYTES = 256 << 20  # the standard allows 4 MiB
_OPEN_DATA_LENGTH = 0x04  # the writer never noted how long its last data block became


@dataclass(frozen=True)
class Block:
    kind: bytes
    links: tuple[int, ...]
    body: bytes
    start: int  # of the body, in the file
    size: int  # of the body


class Mdf:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file = path, file
        self.size = file.seek(0, os.SEEK_END)
        identity = self.read(0, 64)
        unfinished = identity.startswith(b"UnFinMF")
        self._open_ended = unfinished and bool(identity[60:61] and identity[60] & _OPEN_DATA_LENGTH)
        self._addresses = {self.size}

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(min(start, self.size))
        return self._file.read(max(min(size, self.size - start), 0))

    def damaged(self, what: str) -> OdolakeError:
        return OdolakeError(
            f"{self.path} is an MF4 file that is cut short or damaged: {what}. "
            "Copy it from its source again."
        )

    def block(self, address: int) -> Block:
        header = self.read(address, _HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(b"##"):
            raise self.damaged(f"there is no block at byte {address}")
        kind, length, count = _HEADER.unpack(header)
        start = address + _HEADER.size + 8 * count
        if start > min(self.size, address + length):
            raise self.damaged(f"the block at byte {address} is not whole")
        self._addresses.add(address)
        links = struct.unpack(f"<{count}Q", self.read(address + _HEADER.size, 8 * count))
        size = address + length - start
        return Block(kind, links, self.read(start, min(size, _MAX_BODY_BYTES)), start, size)

    def chain(self, address: int) -> Iterator[tuple[int, Block]]:
        """Blocks of which each links to the next, with their addresses."""
        seen = set()
        while address:
            if address in seen:
                raise self.damaged("its blocks link in a circle")
            seen.add(address)
            block = self.block(address)
            yield address, block
            address = block.links[0]

    def text(self, address: int) -> str:
        body = self.block(address).body if address else b""
        return body.partition(b"\0")[0].decode(errors="replace")

    def data(self, address: int) -> "Data":
        """To be called once the file's description is read: that bounds an open-ended block."""
        parts: list[_Part] = []
        cut = False
        for block in self._data_blocks(address):
            if block is None:
                cut = True
                break
            if block.kind == b"##DZ":
                if cut := block.start + block.size > self.size:
                    break
                _, method, columns, size, stored = _ZIPPED.unpack_from(block.body)
                parts.append(_Part(block.start + _ZIPPED.size, size, stored, method, columns))
            elif block.kind in _PLAIN:
                cut = block.start + block.size > self.size
                parts.append(_Part(block.start, min(block.size, self.size - block.start)))
            else:
                raise self.damaged(f"it has data in a block of the unknown kind {block.kind!r}")
        if self._open_ended and parts and parts[-1].method is None:
            start = parts[-1].start
            parts[-1] = _Part(start, min(at for at in self._addresses if at >= start) - start)
        return Data(self, parts, cut)

    def _data_blocks(self, address: int) -> Iterator[Block | None]:
        """None stands for a block that lies past the end of the file."""
        pending, seen = [address], set()
        while pending:
            if not (address := pending.pop()):
                continue
            if address in seen:
                raise self.damaged("its blocks link in a circle")
            seen.add(address)
            if address + _HEADER.size > self.size:
                yield None
                return
            block = self.block(address)
            if block.kind == b"##HL":
                pending.append(block.links[0])
            elif block.kind in (b"##DL", b"##LD"):
                # A list of columns goes on to link their invalidation bits.
                count = struct.unpack_from("<I", block.body, 4)[0]
                listed = block.links[1:] if block.kind == b"##DL" else block.links[1 : 1 + count]
                pending += [block.links[0], *reversed(listed)]
            else:
                yield block


@dataclass(frozen=True)
class _Part:
    start: int
    size: int
    stored: int = 0
    method: int | None = None  # of compression; an odd one transposes first
    columns: int = 0


class Data:
    """The bytes of a list of data blocks, as if they were one."""

    def __init__(self, mdf: Mdf, parts: list[_Part], cut: bool) -> None:
        self._mdf, self._parts, self.cut = mdf, parts, cut
        self._offsets = [0, *accumulate(part.size for part in parts)]
        self.size = self._offsets[-1]
        self.reached = 0
        self._unzipped: dict[_Part, Bytes] = {}

    def read(self, start: int, size: int) -> Bytes:
        """Fewer bytes if the data ends first."""
        pieces = []
        stop = min(start + size, self.size)
        while start < stop:
            index = bisect_right(self._offsets, start) - 1
            part, skip = self._parts[index], start - self._offsets[index]
            count = min(stop - start, part.size - skip)
            if part.method is None:
                pieces.append(np.frombuffer(self._mdf.read(part.start + skip, count), np.uint8))
            else:
                pieces.append(self._content(part)[skip : skip + count])
            start += count
        self.reached = max(self.reached, stop)
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, np.uint8), *pieces])

    def records(self, record_bytes: int, block_bytes: int) -> Iterator[Bytes]:
        """Whole records, a row each. The rows need not be contiguous."""
        start, step = 0, max(block_bytes // record_bytes, 1) * record_bytes
        while self.size - start >= record_bytes:
            index = bisect_right(self._offsets, start) - 1
            part = self._parts[index]
            aligned = start == self._offsets[index] and part.size % record_bytes == 0
            if aligned and part.method in (1, 3) and part.columns == record_bytes:
                # Fields are wanted as columns, so most of this is never transposed back.
                rows = self._unzip(part).reshape(record_bytes, -1).T
            else:
                block = self.read(start, step)
                rows = block[: len(block) - len(block) % record_bytes].reshape(-1, record_bytes)
            start += rows.size
            self.reached = start
            yield rows

    def _content(self, part: _Part) -> Bytes:
        if part not in self._unzipped:
            content = self._unzip(part)
            if part.method in (1, 3) and part.columns:
                whole = part.size - part.size % part.columns
                rows = content[:whole].reshape(part.columns, -1).T
                content = np.concatenate([rows.ravel(), content[whole:]])
            # A read may begin again a little before the last one ended.
            self._unzipped = dict(list(self._unzipped.items())[-1:]) | {part: content}
        return self._unzipped[part]

    def _unzip(self, part: _Part) -> Bytes:
        mdf = self._mdf
        if part.method not in (0, 1, 2, 3):
            raise OdolakeError(
                f"{mdf.path} is compressed with LZ4 or a newer method, which odolake does not "
                "read. Save it again with deflate or no compression."
            )
        if part.size > _MAX_UNZIPPED_BYTES:
            raise mdf.damaged(f"a compressed block claims to hold {part.size} bytes")
        stored = mdf.read(part.start, part.stored)
        failure: Any = zlib.error
        try:
            if part.method < 2:
                content = zlib.decompressobj().decompress(stored, part.size + 1)
            else:
                import zstandard

                failure = zstandard.ZstdError
                content = zstandard.ZstdDecompressor().stream_reader(stored).read(part.size + 1)
        except failure:
            content = b""
        if len(content) != part.size:
            raise mdf.damaged(f"the compressed block at byte {part.start} does not unpack")
        return np.frombuffer(content, np.uint8)
