"""Writes an MF4 file as a logger does: unsorted, and never finalized."""

import struct

from odolake_wire.frames import EXTENDED, REMOTE
from tests.dbc.logs.reading import START_US

DATA, BYTES, ERROR, REQUEST, LIN = 1, 2, 3, 4, 5
_MEMBERS = {  # byte, bit, bits
    "ID": (6, 3, 29),
    "IDE": (6, 0, 1),
    "BusChannel": (6, 1, 2),
    "DataLength": (10, 1, 7),
    "EDL": (11, 0, 1),
    "BRS": (11, 1, 1),
    "ESI": (11, 2, 1),
}


def description(id_bytes=1, inline=False, only_bus=None):
    """With `inline`, data bytes are in the frame's record; otherwise in one that follows it."""
    file = bytearray(b"UnFinMF 4.11    test    ".ljust(60, b"\0") + b"\x25\0\0\0" + bytes(104))

    def block(kind, links, body):
        body += bytes(-len(body) % 8)
        head = struct.pack("<4s4xQQ", b"##" + kind, 24 + 8 * len(links) + len(body), len(links))
        address = len(file)
        file.extend(head + struct.pack(f"<{len(links)}Q", *links) + body)
        return address

    def linear(offset, scale):
        return block(b"CC", [0] * 4, struct.pack("<B5xH16xdd", 1, 2, offset, scale))

    def channel(name, after, kind, data_type, byte, bit, bits, parts=0, scaled=0, data=0):
        links = [after, parts, block(b"TX", [], name.encode() + b"\0"), 0, scaled, data, 0, 0]
        return block(b"CN", links, struct.pack("<BxBBII60x", kind, data_type, bit, byte, bits))

    def group(record_id, after, name, size, part=0):
        for member, place in _MEMBERS.items():
            if only_bus and member == "BusChannel":  # takes no room: a conversion gives its value
                part = channel(member, part, 6, 0, 0, 0, 0, scaled=linear(only_bus, 0))
            else:
                part = channel(f"{name}.{member}", part, 0, 0, *place)
        whole = channel(name, 0, 0, 10, 6, 0, 8 * size - 48, parts=part)
        time = channel("Timestamp", whole, 2, 0, 0, 0, 48, scaled=linear(0, 1e-6))
        return block(
            b"CG", [after, time, 0, 0, 0, 0], struct.pack("<Q8xH6xII", record_id, 6, size, 0)
        )

    last = values = block(b"CG", [0] * 6, struct.pack("<Q8xH6xII", BYTES, 1, 0, 0))
    for record_id, name in (
        (ERROR, "CAN_ErrorFrame"),
        (REQUEST, "CAN_RemoteFrame"),
        (LIN, "LIN_Frame"),
    ):
        last = group(record_id, last, name, 12)
    size = 64 if inline else 8
    data = channel("DataBytes", 0, 0 if inline else 1, 10, 12, 0, 8 * size, data=values)
    last = group(DATA, last, "CAN_DataFrame", 12 + size, data)
    data_group = block(b"DG", [0, last, len(file) + 64, 0], bytes([id_bytes]).ljust(8, b"\0"))
    block(b"DT", [], b"")
    file[64:168] = struct.pack("<4s4xQQQ40xQ24x", b"##HD", 104, 6, data_group, START_US * 1000)
    return bytes(file)


def record(row, id_bytes=1, inline=False, kind=None):
    kind = kind or (REQUEST if row.flags & REMOTE else DATA)
    word = (row.can_id & ~EXTENDED) << 3 | int(row.bus) << 1 | row.can_id // EXTENDED
    head = kind.to_bytes(id_bytes, "little") + (row.time_us - START_US).to_bytes(6, "little")
    head += struct.pack("<IBB", word, len(row.data) << 1, row.flags & 7)
    if kind != DATA:
        return head
    if inline:
        return head + row.data.ljust(64, b"\xaa")
    return (
        head
        + bytes(8)
        + BYTES.to_bytes(id_bytes, "little")
        + struct.pack("<I", len(row.data))
        + row.data
    )
