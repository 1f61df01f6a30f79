"""Records of several groups in one run, as a logger writes them while it records.

Where a record starts is known only from the one before it. So every place that could start a record
is found at once, and then those are kept that the first record leads to.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from odolake_dbc.logs.fields import rows_at
from odolake_dbc.logs.mf4.blocks import Bytes, Data
from odolake_dbc.logs.mf4.layout import DATA_FRAME, DataGroup, Group
from odolake_dbc.logs.mf4.records import Payloads
from odolake_dbc.logs.reader import CUT_RECORD, UNREADABLE_BYTE, Reading

Places = NDArray[np.intp]
_LENGTH_BYTES = 4
_LEAP = 5  # one Python step follows 2**_LEAP records
_MAX_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Found:
    """The records of one group within a block."""

    group: Group
    starts: Places  # past the record id
    payloads: Payloads | None


def scan(data: Data, layout: DataGroup, reading: Reading) -> Iterator[tuple[Bytes, list[Found]]]:
    position, size = 0, reading.block_bytes
    while position < data.size:
        block = data.read(position, size)
        found, used = _pairs(block, layout) or _any_order(block, layout)
        if used:
            yield block, found
            position, size = position + used, reading.block_bytes
        elif position + size < data.size and size < _MAX_BLOCK_BYTES:
            size = min(8 * size, _MAX_BLOCK_BYTES)
        else:
            # Zeros are room that the logger had reserved.
            if written := len(np.trim_zeros(block, "b")):
                cut = written < 512
                reading.skip(*((CUT_RECORD, 1) if cut else (UNREADABLE_BYTE, data.size - position)))
            return


def _pairs(block: Bytes, layout: DataGroup) -> tuple[list[Found], int] | None:
    """A short cut for a block of nothing but frames that are each followed by their data bytes."""
    outside = {group.address: group for group in layout.groups if group.record_bytes is None}
    pairs = [
        (group, outside[group.payloads_at])
        for group in layout.groups
        if group.kind == DATA_FRAME and group.payloads_at in outside and group.record_id == block[0]
    ]
    if layout.id_bytes != 1 or not pairs or pairs[0][1].record_id > 255:
        return None
    group, values = pairs[0]
    second = 1 + (group.record_bytes or 0)
    fixed = second + 1 + _LENGTH_BYTES
    count = len(block) - fixed - 64  # leaves the pair that the block may cut to the next one
    if count <= 0:
        return None
    likely = block[:count] == group.record_id
    likely &= block[second : second + count] == values.record_id
    for high in range(second + 2, fixed):  # no frame's length needs a second byte
        likely &= block[high : high + count] == 0
    starts = np.flatnonzero(likely)
    for _ in range(4):
        if not len(starts) or starts[0]:
            return None
        lengths = block[second + 1 :].take(starts)
        ends = starts + fixed + lengths
        if np.array_equal(ends[:-1], starts[1:]):
            payloads = Payloads(block, starts + fixed, lengths)
            # A run that ends early would have the rest of the block searched again and again.
            whole = count <= ends[-1] <= len(block)
            return ([Found(group, starts + 1, payloads)], int(ends[-1])) if whole else None
        # Data can look like a pair. That one begins inside a real one, and may cover the next.
        inside = np.append(False, starts[1:] < ends[:-1])
        starts = starts[~inside | np.roll(inside, 1)]
    return None


def _any_order(block: Bytes, layout: DataGroup) -> tuple[list[Found], int]:
    starts, ends, numbers = _records(block, layout)
    groups = layout.groups
    # The nth record of a group that has its data bytes elsewhere goes with the nth record there.
    elsewhere = {
        number: [owner for owner, group in enumerate(groups) if group.payloads_at == values.address]
        for number, values in enumerate(groups)
        if any(group.payloads_at == values.address for group in groups)
    }
    complete = np.ones(len(starts), np.bool_)
    for number, owners in elsewhere.items():
        complete &= np.isin(numbers, owners).cumsum() == (numbers == number).cumsum()
    if not complete.any():
        return [], 0
    count = int(np.flatnonzero(complete)[-1]) + 1
    starts, ends, numbers = starts[:count] + layout.id_bytes, ends[:count], numbers[:count]
    payloads = {}
    for number, owners in elsewhere.items():
        rows, owned = np.flatnonzero(numbers == number), numbers[np.isin(numbers, owners)]
        for owner in owners:
            mine = rows[owned == owner]
            firsts = starts[mine] + _LENGTH_BYTES
            payloads[owner] = Payloads(block, firsts, ends[mine] - firsts)
    found = [
        Found(group, starts[numbers == number], payloads.get(number))
        for number, group in enumerate(groups)
        if group.kind
    ]
    return [each for each in found if len(each.starts)], int(ends[-1])


def _records(block: Bytes, layout: DataGroup) -> tuple[Places, Places, NDArray[Any]]:
    """Start, end and group number of each whole record, up to the first that is not."""
    count = max(len(block) - layout.id_bytes + 1, 0)
    ids: NDArray[Any] = np.ndarray(count, f"<u{layout.id_bytes}", block.data, strides=(1,))
    marks = np.zeros(count, np.min_scalar_type(len(layout.groups)))
    for number, group in enumerate(layout.groups, 1):
        marks |= (ids == group.record_id) * marks.dtype.type(number * (not _repeats(layout, group)))
    starts = np.flatnonzero(marks != 0)
    numbers = marks[starts] - 1
    sizes = np.array([-1 if g.record_bytes is None else g.record_bytes for g in layout.groups])
    size = sizes.take(numbers)
    stating = np.flatnonzero(size < 0)
    stated = rows_at(block, starts[stating] + layout.id_bytes, _LENGTH_BYTES).view("<u4")[:, 0]
    size[stating] = stated.astype(np.intp) + _LENGTH_BYTES
    ends = starts + layout.id_bytes + size
    whole = np.flatnonzero(ends <= len(block))
    starts, ends, numbers = starts[whole], ends[whole], numbers[whole]
    path = _path(starts, ends, len(block))
    return starts[path], ends[path], numbers[path]


def _repeats(layout: DataGroup, group: Group) -> bool:
    return next(each for each in layout.groups if each.record_id == group.record_id) is not group


def _path(starts: Places, ends: Places, size: int) -> NDArray[np.int32]:
    """Which candidates follow one another from the start of the block."""
    nowhere = len(starts)
    index = np.full(size + 1, nowhere, np.int32)
    index[starts] = np.arange(nowhere, dtype=np.int32)
    step = leap = np.append(index[ends], np.int32(nowhere))
    for _ in range(_LEAP):
        leap = leap.take(leap)
    landings, at = [], int(index[0])
    while at != nowhere:
        landings.append(at)
        at = leap.item(at)
    between = [np.array(landings, np.int32)]
    for _ in range(2**_LEAP - 1):
        between.append(step.take(between[-1]))
    path = np.stack(between, axis=1).ravel()
    return path.compress(path != nowhere)
