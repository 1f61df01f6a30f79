"""Frame payloads in the form that compresses best.

Frames of one kind are put side by side, each byte becomes its difference from the frame before,
and the result is transposed. Bytes that rarely change, and counters, then turn into long runs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_wire.codec.layout import Bytes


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


def sum_places(lengths: Bytes, summed: Bytes) -> Bytes:
    """For each kind, the byte that holds a sum, or 8."""
    return np.where(summed, np.clip(lengths, 1, 8) - 1, 8).astype(np.uint8)


def unpack_heads(steps: Bytes, kind: NDArray[Any], sum_at: Bytes, counts: NDArray[Any]) -> Bytes:
    """The first eight bytes of the frames of several batches, which have `counts` frames each.
    Each batch's kinds are numbered on from the one before. `steps` is changed."""
    if places := set(sum_at.tolist()) - {8}:
        # With the others' sum taken from the last byte, all eight add up to that byte.
        total = np.add.reduce(steps, dtype=np.uint8)
        of_frame = sum_at.repeat(np.bincount(kind, minlength=len(sum_at)))
        for place in places:
            np.copyto(steps[place], total, where=of_frame == place)
    sums = np.zeros(len(kind) + 1, np.uint64)
    heads = sums[1:].view(np.uint8)
    for place, plane in enumerate(_running_sums(steps)):
        heads[place::8] = plane
    heads -= sums[counts.cumsum() - counts].repeat(counts).view(np.uint8)  # each starts from zero
    words = np.empty(len(kind), np.uint64)
    words[kind.argsort(kind="stable")] = sums[1:]
    return words.view(np.uint8).reshape(-1, 8)


def with_tails(heads: Bytes, steps: Bytes, kind: NDArray[Any], wide: NDArray[np.bool_]) -> Bytes:
    """One batch's frames, with the other 56 bytes of those whose kind is `wide`."""
    order = kind.argsort(kind="stable")
    data = np.pad(heads, ((0, 0), (0, 56)))
    data[order[wide[kind[order]]], 8:] = _running_sums(steps.reshape(56, -1).copy()).T
    return data


def _running_sums(planes: Bytes) -> Bytes:
    """Along each row; `planes` is changed. `cumsum` adds a byte at a time, while these few
    doubling passes add a whole register's worth, and are four times as quick."""
    other, span = np.empty_like(planes), 1
    while span < planes.shape[1]:
        other[:, :span] = planes[:, :span]
        np.add(planes[:, span:], planes[:, :-span], out=other[:, span:])
        planes, other, span = other, planes, 2 * span
    return planes


def _steps(rows: Bytes) -> Bytes:
    planes = np.ascontiguousarray(rows.T)
    return np.diff(planes, axis=1, prepend=np.uint8(0))
