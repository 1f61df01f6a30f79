"""What an MF4 file says about itself: its start, and where each field of a frame is."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from odolake_dbc.logs.mf4.blocks import Block, Mdf
from odolake_wire.errors import OdolakeError

DATA_FRAME, REMOTE_FRAME, ERROR = "CAN_DataFrame", "CAN_RemoteFrame", "CAN_ErrorFrame"
_FIELDS = {"BusChannel", "ID", "IDE", "DLC", "DataLength", "DataBytes", "EDL", "BRS", "ESI"}
TIME = "time"
_VARIABLE_LENGTH, _MASTERS, _VIRTUAL = 1, (2, 3), (3, 6)


@dataclass(frozen=True)
class Field:
    byte: int
    bit: int
    bits: int
    data_type: int  # 0 unsigned, 2 signed, 4 float; one more if big-endian
    virtual: bool  # takes no room: its raw value is the record's number
    scale: float = 1
    offset: float = 0
    values_at: int = 0  # the block or group that holds its values, if they vary in length


@dataclass(frozen=True)
class Group:
    """Records of one layout."""

    address: int
    record_id: int
    record_bytes: int | None  # None if each record states its own length
    kind: str | None  # None for what is not CAN
    fields: dict[str, Field]

    @property
    def payloads_at(self) -> int:
        return self.fields["DataBytes"].values_at if "DataBytes" in self.fields else 0


@dataclass(frozen=True)
class DataGroup:
    """Groups whose records share one run of data. With an id on each record, it is unsorted."""

    id_bytes: int
    groups: tuple[Group, ...]
    data_at: int


@dataclass(frozen=True)
class Layout:
    start_ns: int
    local: bool
    data_groups: tuple[DataGroup, ...]  # those with CAN frames


def layout_of(mdf: Mdf) -> Layout:
    try:
        header = mdf.block(64)
        start_ns, time_flags = struct.unpack_from("<Q4xB", header.body)
        data_groups = [
            DataGroup(
                id_bytes=block.body[0],
                groups=tuple(_group(mdf, *each) for each in mdf.chain(block.links[1])),
                data_at=block.links[2],
            )
            for _, block in mdf.chain(header.links[0])
        ]
    except (struct.error, IndexError) as error:
        raise mdf.damaged("its description is not whole") from error
    with_frames = tuple(each for each in data_groups if any(group.kind for group in each.groups))
    if not with_frames:
        raise OdolakeError(
            f"{mdf.path} is an MF4 file without CAN frames: it holds decoded signals or another "
            "bus. Use the logger's own file, or export the signals as CSV."
        )
    if any(each.id_bytes not in (0, 1, 2, 4, 8) for each in with_frames):
        raise mdf.damaged("its record ids have an impossible size")
    return Layout(start_ns, bool(time_flags & 1), with_frames)


def _group(mdf: Mdf, address: int, block: Block) -> Group:
    record_id, flags, data_bytes, invalidation_bytes = struct.unpack_from("<Q8xH6xII", block.body)
    if flags & 1:
        return Group(address, record_id, None, None, {})
    kind, channels = None, {}
    for name, channel in _channels(mdf, block.links[1]):
        *parents, member = name.split(".")
        if channel.body[0] in _MASTERS:
            channels[TIME] = channel
        elif frame := {DATA_FRAME, REMOTE_FRAME, ERROR}.intersection(parents):
            kind = frame.pop()
            if member in _FIELDS:
                channels[member] = channel
    fields = {name: _field(mdf, each) for name, each in channels.items()} if kind else {}
    if kind in (DATA_FRAME, REMOTE_FRAME):
        needed = {TIME, "ID", "DataBytes"} if kind == DATA_FRAME else {TIME, "ID"}
        if kind == DATA_FRAME and "DLC" not in fields:
            needed.add("DataLength")
        if missing := needed - set(fields):
            raise OdolakeError(f"{mdf.path} has {kind} records with no {min(missing)} channel.")
        for name, field in fields.items():
            number = name != "DataBytes" or field.values_at
            sizes = (16, 32, 64) if field.data_type in (4, 5) else range(1, 65 - field.bit)
            outside = 8 * field.byte + field.bit + field.bits > 8 * data_bytes
            if not field.virtual and (outside or (number and field.bits not in sizes)):
                raise mdf.damaged(f"the channel {name} does not fit its record")
    return Group(address, record_id, data_bytes + invalidation_bytes, kind, fields)


def _channels(mdf: Mdf, address: int) -> Iterator[tuple[str, Block]]:
    """Members are named with their structure's name first, which not every writer does itself."""
    for _, channel in mdf.chain(address):
        name = mdf.text(channel.links[2])
        yield name, channel
        if channel.links[1] and mdf.block(channel.links[1]).kind == b"##CN":
            for _, member in mdf.chain(channel.links[1]):
                yield f"{name}.{mdf.text(member.links[2])}", member


def _field(mdf: Mdf, channel: Block) -> Field:
    kind, data_type, bit, byte, bits = struct.unpack_from("<BxBBII", channel.body)
    offset, scale = 0.0, 1.0
    if channel.links[4]:
        conversion = mdf.block(channel.links[4]).body
        if conversion[0] == 1:
            offset, scale = struct.unpack_from("<dd", conversion, 24)
        elif conversion[0] and kind in _MASTERS:
            raise OdolakeError(
                f"{mdf.path} has times with a conversion that is not linear, which odolake does "
                "not read. Export it as ASC or BLF."
            )
    values_at = channel.links[5] if kind == _VARIABLE_LENGTH else 0
    return Field(byte, bit, bits, data_type, kind in _VIRTUAL, scale, offset, values_at)
