import gzip
import itertools
import random
from datetime import UTC, datetime

import can
import numpy as np
import pytest
from asammdf import MDF, Signal

from odolake_dbc.logs import NotCanLogError, open_log
from odolake_dbc.logs.mf4.layout import Field
from odolake_dbc.logs.mf4.records import raw_of
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED, Frame
from tests.dbc.logs import unsorted_mf4 as logger
from tests.dbc.logs.reading import START_US, read, saved, traffic, written_by_python_can


def logged(rows, **layout):
    return logger.description(**layout) + b"".join(logger.record(row, **layout) for row in rows)


@pytest.mark.parametrize("block_bytes", [512, 3001, 1 << 22])
@pytest.mark.parametrize("layout", [{}, {"id_bytes": 2}, {"inline": True}, {"id_bytes": 8}])
@pytest.mark.parametrize("remote", [False, True])
def test_unsorted_records(tmp_path, layout, block_bytes, remote):
    rows = traffic(remote=remote, buses=("1", "3"))
    assert read(saved(tmp_path, logged(rows, **layout)), block_bytes) == (rows, {})


def test_error_frames_and_lin_between_frames(tmp_path):
    rows = traffic(100)
    kinds = (None, logger.ERROR, logger.LIN)
    records = b"".join(logger.record(row, kind=kind) for row in rows for kind in kinds)
    path = saved(tmp_path, logger.description() + records)
    assert read(path, 700) == (rows, {"error_frame": 100})


def test_data_bytes_that_look_like_records(tmp_path):
    inner = logger.record(Frame(START_US, "1", 5, b"12345678"))
    rows = [Frame(START_US + n, "1", 7, inner.ljust(64, b"\1"), 1) for n in range(200)]
    assert read(saved(tmp_path, logged(rows))) == (rows, {})


def test_a_cut_file_gives_what_is_whole(tmp_path):
    rows = [*traffic(30, remote=False), Frame(START_US + 10**6, "1", 5, b"12345678")]
    content = logged(rows)
    for missing in range(1, len(logger.record(rows[-1]))):
        assert read(saved(tmp_path, content[:-missing])) == (rows[:-1], {"cut_record": 1})
    assert read(saved(tmp_path, content + bytes(9000))) == (rows, {})
    assert read(saved(tmp_path, content + b"\xee" * 9000)) == (rows, {"unreadable_byte": 9000})


def test_a_bus_number_that_is_a_constant(tmp_path):
    rows = traffic(20)
    content = logger.description(only_bus=9) + b"".join(map(logger.record, rows))
    assert read(saved(tmp_path, content)) == ([row._replace(bus="9") for row in rows], {})


@pytest.mark.parametrize("order", ["little", "big"])
def test_a_field_at_any_place(order):
    records = np.random.default_rng(1).integers(0, 256, (5, 11), np.uint8)
    for bit, bits in itertools.product(range(8), (1, 4, 11, 24, 29, 48, 56)):
        field = Field(2, bit, bits, data_type=int(order == "big"), virtual=False)
        stored = [row[2 : 2 + (bit + bits + 7) // 8].tobytes() for row in records]
        expected = [(int.from_bytes(each, order) >> bit) % 2**bits for each in stored]
        assert raw_of(field, records).tolist() == expected
        assert raw_of(field, np.asfortranarray(records)).tolist() == expected


def test_gzip(tmp_path):
    rows = traffic()
    assert read(saved(tmp_path, gzip.compress(logged(rows)))) == (rows, {})


@pytest.fixture(scope="module")
def python_can_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("mf4") / "log.mf4"
    writer = can.MF4Writer(path)
    writer.on_message_received(can.Message(timestamp=START_US / 1e6, is_error_frame=True))
    written_by_python_can(writer, traffic(), channel=int)
    return path


def test_python_can_writes_local_time_and_a_group_for_each_kind(python_can_file):
    with pytest.raises(OdolakeError, match="--timezone"):
        open_log(python_can_file)
    assert read(python_can_file, start_us=START_US) == (traffic(), {"error_frame": 1})


@pytest.mark.parametrize(
    ("version", "compression"),
    [*itertools.product(["4.10", "4.20"], [0, 1, 2]), ("4.30", 3), ("4.30", 4)],
)
def test_lists_of_blocks(python_can_file, tmp_path, version, compression):
    with MDF(python_can_file) as original, original.convert(version) as mdf:
        mdf.configure(write_fragment_size=2000)
        path = mdf.save(tmp_path / "listed.mf4", compression=compression)
    for block_bytes in (600, 1 << 22):
        assert read(path, block_bytes, start_us=START_US) == (traffic(), {"error_frame": 1})


@pytest.mark.parametrize("compression", [0, 2])
def test_sorted_by_asammdf(tmp_path, compression):
    rows = traffic(fd=False, remote=False)
    records = [logger.record(row) for row in rows]
    places = np.cumsum([0] + [4 + len(row.data) for row in rows]).tolist()
    records = [
        r[:13] + at.to_bytes(8, "little") + r[21:] for r, at in zip(records, places, strict=False)
    ]
    with MDF(saved(tmp_path, logger.description() + b"".join(records), "raw.mf4")) as mdf:
        mdf.configure(write_fragment_size=1000)
        path = mdf.save(tmp_path / "sorted.mf4", compression=compression)
    assert read(path, 700) == (rows, {})


def test_decoded_signals_are_refused_by_name(tmp_path):
    with MDF() as mdf:
        mdf.append(Signal(np.ones(3), np.arange(3.0), name="Speed"))
        path = mdf.save(tmp_path / "signals.mf4")
    with pytest.raises(OdolakeError, match="without CAN frames") as refusal:
        open_log(path)
    assert not isinstance(refusal.value, NotCanLogError)


def test_damage_is_never_a_traceback(python_can_file, tmp_path):
    dice, refused = random.Random(3), 0
    for content in (logged(traffic(20)), python_can_file.read_bytes()):
        for _ in range(150):
            broken = bytearray(content[: dice.choice([len(content), dice.randrange(len(content))])])
            for _ in range(12 if broken else 0):
                broken[dice.randrange(len(broken))] = dice.choice([0, 1, 255, dice.randrange(256)])
            try:
                read(saved(tmp_path, broken), keep_relative=True)
            except OdolakeError:
                refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize("name", ["car_obd2_gnss_164_05", "kona_uds", "leaf_uds_gnss"])
def test_canedge_files_equal_asammdf(recordings, tmp_path, name):
    path = recordings / f"can/css_mf4/{name}.MF4"
    with MDF(saved(tmp_path, path.read_bytes(), "copy.mf4")) as mdf:
        signal = mdf.get("CAN_DataFrame")
        start = mdf.header.start_time - datetime(1970, 1, 1, tzinfo=UTC)
    names = ("BusChannel", "ID", "IDE", "DataLength", "DataBytes")
    columns = [signal.samples[f"CAN_DataFrame.{name}"].tolist() for name in names]
    times_us = np.rint(signal.timestamps * 1e6).astype(int) + round(start.total_seconds() * 1e6)
    expected = [
        Frame(time_us, str(bus), can_id | EXTENDED * extended, bytes(data[:length]))
        for time_us, bus, can_id, extended, length, data in zip(
            times_us.tolist(), *columns, strict=True
        )
    ]
    assert read(path) == read(path, 20_000) == (expected, {})
