"""A batch to bytes and back, without loss. docs/wire-format.md gives the layout."""

from odolake_wire.codec.layout import MAX_PACKED_BYTES, MAX_ROWS, MAX_UNPACKED_BYTES
from odolake_wire.codec.packing import pack
from odolake_wire.codec.sections import unpacked_size
from odolake_wire.codec.unpacking import unpack, unpack_each

__all__ = [
    "MAX_PACKED_BYTES",
    "MAX_ROWS",
    "MAX_UNPACKED_BYTES",
    "pack",
    "unpack",
    "unpack_each",
    "unpacked_size",
]
