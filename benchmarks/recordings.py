"""Large inputs, made by repeating the public recordings with shifted times."""

import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from odolake_dbc.load import dbc_text
from odolake_dbc.logs import open_log
from odolake_dbc.logs.times import parse_time
from odolake_dbc.repair import mend
from odolake_wire.frames import EXTENDED, ID_MASK, Frames, format_id
from tests.parts import RECORDINGS

START_US = parse_time("2024-05-17T08:00:00Z")
_PIECE_FRAMES = 1 << 20


def mended(dbc: Path) -> str:
    """Its text with our repairs, without which the peers refuse many a DBC."""
    return mend(dbc_text(dbc.read_bytes()))


@dataclass(frozen=True)
class Recording:
    """One bus of a recording. It is `can0` as frames and in candump files, and `1` in MF4 files."""

    name: str
    log: Path
    bus: str
    dbc: Path

    def once(self) -> Frames:
        if not self.log.exists():
            sys.exit(f"{self.log} is missing; see docs/testing.md")
        frames = Frames.concat(list(open_log(self.log, START_US).chunks()))
        frames = frames.take(frames.bus == frames.buses.index(self.bus))
        frames = frames.take(frames.time_us.argsort(kind="stable"))
        frames = frames.shifted(START_US - int(frames.time_us[0]))
        return replace(frames, buses=("can0",), bus=np.zeros_like(frames.bus))

    def pieces(self, count: int):
        """`count` frames in all, in pieces, so that a file can be larger than memory."""
        once = self.once()
        period_us = int(once.time_us[-1]) - START_US + 1000
        for first in range(0, count, _PIECE_FRAMES):
            laps, rows = np.divmod(np.arange(first, min(first + _PIECE_FRAMES, count)), len(once))
            piece = once.take(rows)
            yield replace(piece, time_us=piece.time_us + laps * period_us)

    def frames(self, count: int) -> Frames:
        return Frames.concat(list(self.pieces(count)))


SPARSE = Recording(
    "sparse",
    RECORDINGS / "can/comma2k19/rav4.log",
    "can0",
    RECORDINGS / "dbc/opendbc/toyota_rav4_2017_pt_generated.dbc",
)
DENSE = Recording(
    "dense",
    RECORDINGS / "can/kona/230112-7-2019-pcan-ccan-power-off-on-ready-off.csv",
    "1",
    RECORDINGS / "dbc/opendbc/hyundai_kia_generic.dbc",
)


def write_candump(path: Path, pieces) -> Path:
    """Classic frames, as `candump -l` writes them."""
    with path.open("w") as file:
        for piece in pieces:
            ids = {can_id: format_id(can_id) for can_id in np.unique(piece.can_id).tolist()}
            text = piece.data.tobytes().hex().upper()
            columns = (*np.divmod(piece.time_us, 10**6), piece.bus, piece.can_id, piece.length)
            rows = zip(range(0, len(text), 16), *(c.tolist() for c in columns), strict=True)
            file.writelines(
                f"({s}.{us:06}) {piece.buses[bus]} {ids[can_id]}#{text[at : at + 2 * length]}\n"
                for at, s, us, bus, can_id, length in rows
            )
    return path


_CANEDGE_RECORDS = np.dtype(
    [
        *[("record", "u1"), ("ns", "<f8"), ("id", "<u4"), ("length", "u1"), ("dlc", "u1")],
        *[("place", "<u8"), ("data_record", "u1"), ("data_length", "<u4"), ("data", "8u1")],
    ]
)


def write_canedge_mf4(path: Path, pieces) -> Path:
    """Unsorted and unfinalized, as a CANedge leaves it: a real file's description, new records."""
    real = (RECORDINGS / "can/css_mf4/j1939_gnss.MF4").read_bytes()
    description = bytearray(real[: real.index(b"##DT") + 24])
    description[136:148] = (START_US * 1000).to_bytes(8, "little") + bytes(4)  # start and zone
    place = 0
    with path.open("wb") as file:
        file.write(description)
        for piece in pieces:
            records = np.zeros(len(piece), _CANEDGE_RECORDS)
            sizes = 4 + piece.length.astype(np.int64)
            records["record"], records["data_record"] = 1, 2
            records["ns"] = (piece.time_us - START_US) * 1000
            records["id"] = (piece.can_id & ID_MASK) << 3 | 1 << 1 | piece.can_id // EXTENDED
            records["length"], records["dlc"] = piece.length << 1, piece.length << 4
            records["place"] = place + sizes.cumsum() - sizes
            records["data_length"], records["data"] = piece.length, piece.data
            place += int(sizes.sum())
            used = np.arange(records.itemsize) < (records.itemsize - 12 + sizes)[:, None]
            file.write(records.view(np.uint8).reshape(len(piece), -1)[used].tobytes())
    return path


def write_sorted_mf4(path: Path, pieces, compression: int = 0) -> Path:
    """python-can's records, saved by asammdf. python-can itself saves with `compression=2`."""
    from asammdf import MDF, Signal
    from asammdf.blocks import v4_constants
    from asammdf.blocks.v4_blocks import SourceInformation
    from can.io.mf4 import STD_DTYPE

    source = SourceInformation(
        source_type=v4_constants.SOURCE_BUS, bus_type=v4_constants.BUS_TYPE_CAN
    )
    with MDF(version="4.10") as mdf:
        mdf.header.start_time = datetime.fromtimestamp(START_US // 10**6, UTC)
        mdf.append(Signal(np.zeros(0, STD_DTYPE), np.zeros(0), name="CAN_DataFrame", source=source))
        for piece in pieces:
            records = np.zeros(len(piece), STD_DTYPE)
            records["CAN_DataFrame.BusChannel"] = 1
            records["CAN_DataFrame.ID"] = piece.can_id & ID_MASK
            records["CAN_DataFrame.IDE"] = piece.can_id // EXTENDED
            records["CAN_DataFrame.DLC"] = records["CAN_DataFrame.DataLength"] = piece.length
            records["CAN_DataFrame.DataBytes"][:, :8] = piece.data
            mdf.extend(0, [((piece.time_us - START_US) / 1e6, None), (records, None)])
        return Path(mdf.save(path, overwrite=True, compression=compression))
