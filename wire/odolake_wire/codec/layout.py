"""What packing and unpacking agree on."""

import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from odolake_wire.errors import Reason, RefusedError

VERSION = b"\x01"
MAX_PACKED_BYTES = 120_000  # sealed, it still fits the 128 KB that AWS IoT Core allows
MAX_UNPACKED_BYTES = 4_000_000
MAX_ROWS = 60_000  # frames and samples together

KIND = np.dtype([("can_id", "<u4"), ("bus", "u1"), ("flags", "u1"), ("length", "u1"), ("", "u1")])
LONG_STEP = 255
HEADER_SIZE = struct.Struct("<I")

Bytes = NDArray[np.uint8]
Text = Annotated[str, msgspec.Meta(max_length=200)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_UNPACKED_BYTES)]


class Header(msgspec.Struct, array_like=True, gc=False):
    resolution_us: Annotated[int, msgspec.Meta(ge=1, le=60_000_000)]
    profile_version: Annotated[int, msgspec.Meta(ge=0)]
    vin: Text | None
    buses: Annotated[tuple[Text, ...], msgspec.Meta(max_length=32)]
    names: msgspec.Raw
    kinds: _Count
    frames: _Count
    samples: _Count


def index_type(count: int) -> np.dtype[Any]:
    return np.dtype("u1" if count <= 256 else "<u2")


def to_planes(column: NDArray[Any]) -> bytes:
    """All first bytes, then all second bytes, and so on: like bytes side by side compress best."""
    return column.view(np.uint8).reshape(-1, column.dtype.itemsize).T.tobytes()


def from_planes(planes: Bytes, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(planes.reshape(np.dtype(dtype).itemsize, -1).T.tobytes(), dtype)


def check_limit(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise RefusedError(Reason.TOO_LARGE, f"{size} {unit}; the limit is {limit}")
