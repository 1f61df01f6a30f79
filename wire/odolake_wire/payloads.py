"""Frame payloads in the form that compresses best.

Frames of one kind are put side by side, each byte becomes its difference from the frame before,
and the result is transposed. Bytes that rarely change, and counters, then turn into long runs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


def pack_payloads(data: Bytes, kind: NDArray[Any], lengths: Bytes) -> tuple[Bytes, bytes]:
    """Which kinds end in a sum, and the transformed bytes. `lengths` is by kind."""
    order = np.argsort(kind, kind="stable")
    kind = kind[order]
    grouped = data.take(order, axis=0)
    steps = _steps(grouped[:, :8])

    # Many makers end a frame with the sum of its other bytes plus a constant. Where taking that
    # sum away leaves more zeros than it finds, it is taken away.
    last = (np.clip(lengths, 1, 8) - 1)[kind], np.arange(len(kind))
    plain = steps[last]
    residual = plain + plain - steps.sum(axis=0, dtype=np.uint8)
    gain = np.bincount(kind, (residual == 0).astype(np.int8) - (plain == 0), len(lengths))
    summed = gain > 0
    steps[last] = np.where(summed[kind], residual, plain)

    tails = _steps(grouped[(lengths > 8)[kind], 8:])
    return summed.astype(np.uint8), steps.tobytes() + tails.tobytes()


@dataclass(frozen=True)
class Shapes:
    """What unpacking needs to know of each kind."""

    wide: NDArray[np.bool_] | None  # None if no kind has over eight bytes
    sum_at: Bytes  # the byte that ends in a sum, or 8
    sums: tuple[int, ...]  # those bytes

    @classmethod
    def of(cls, lengths: Bytes, summed: Bytes) -> Self:
        sum_at = np.where(summed, np.clip(lengths, 1, 8) - 1, 8).astype(np.uint8)
        wide = lengths > 8
        return cls(wide if wide.any() else None, sum_at, tuple(set(sum_at.tolist()) - {8}))


def unpack_payloads(read: Callable[[int], Bytes], kind: NDArray[Any], shapes: Shapes) -> Bytes:
    """The inverse of `pack_payloads`; `read(n)` gives the next n bytes."""
    count = len(kind)
    order = kind.argsort(kind="stable")
    steps = read(8 * count).reshape(8, count)
    if shapes.sums:
        # With the others' sum taken from the last byte, all eight add up to that byte.
        total, steps = np.add.reduce(steps, dtype=np.uint8), steps.copy()
        sum_at = shapes.sum_at.repeat(np.bincount(kind, minlength=len(shapes.sum_at)))
        for byte in shapes.sums:
            np.copyto(steps[byte], total, where=sum_at == byte)
    heads = np.empty(count, np.uint64)
    np.add.accumulate(steps, axis=1, out=heads.view(np.uint8).reshape(count, 8).T, dtype=np.uint8)
    words = np.empty_like(heads)
    words[order] = heads
    data = words.view(np.uint8).reshape(count, 8)
    if shapes.wide is None:
        return data
    wide = order[shapes.wide[kind[order]]]
    data = np.pad(data, ((0, 0), (0, 56)))
    data[wide, 8:] = read(56 * len(wide)).reshape(56, -1).cumsum(axis=1, dtype=np.uint8).T
    return data


def _steps(rows: Bytes) -> Bytes:
    planes = np.ascontiguousarray(rows.T)
    return np.diff(planes, axis=1, prepend=np.uint8(0))
