"""Seeded inputs in each format that `odolake import` reads, written a column at a time.

Each writer takes a path and its input: frames of 8 bytes, or the number of rows of a drive.
"""

import string
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip

from benchmarks.recordings import START_US
from odolake_wire.frames import EXTENDED, ID_MASK, format_id

FRAMES_A_FILE, ROWS_A_FILE = 500, 20_000
_ENGINE = {  # a signal's unit, mean and swing
    "Vehicle speed": ("km/h", 60, 50),
    "Engine RPM": ("rpm", 2200, 1200),
    "Coolant temperature": ("°C", 88, 6),
    "Throttle position": ("%", 30, 28),
    "Engine load": ("%", 45, 40),
    "Intake pressure": ("kPa", 70, 35),
    "Mass air flow": ("g/s", 20, 17),
    "Battery voltage": ("V", 14, 0.4),
}
_PLACE = {"Latitude": ("", 48.1, 0.05), "Longitude": ("", 11.6, 0.07)}


def _text(values):
    return pc.cast(values, pa.large_string())


def _filled(template, columns):
    """As `template.format` for each row."""
    parts = []
    for literal, name, _, _ in string.Formatter().parse(template):
        parts += [_text(literal), *([_text(columns[name])] if name else [])]
    return pc.binary_join_element_wise(*parts, _text(""))


def _bytes(texts):
    texts = pa.chunked_array(texts).combine_chunks()
    ends = np.frombuffer(texts.buffers()[1], np.int64)[: len(texts) + 1]
    return np.frombuffer(texts.buffers()[2], np.uint8)[: ends[-1]], ends[:-1]


def _write(path, head, template, columns, tail=""):
    with path.open("wb") as file:
        file.writelines([head.encode(), _bytes(_filled(template, columns))[0], tail.encode()])


def _decimal(counts, places, digits=1):
    whole, part = (_text(each) for each in np.divmod(counts, 10**places))
    return _filled(
        "{a}.{b}", {"a": pc.ascii_lpad(whole, digits, "0"), "b": pc.ascii_lpad(part, places, "0")}
    )


def _hex(data, between=""):
    """Each row of bytes."""
    digits = np.array([f"{byte:02X}{between}" for byte in range(256)], "S")[data]
    return pa.array(
        digits.view(f"S{digits.itemsize * data.shape[1]}")[:, 0].astype(
            f"S{digits.itemsize * data.shape[1] - len(between)}"
        )
    )


def _ids(frames, spelling):
    ids, rows = np.unique(frames.can_id, return_inverse=True)
    return pa.array(map(spelling, ids.tolist())).take(rows)


def candump(path, frames):
    columns = {"t": _decimal(frames.time_us, 6), "id": _ids(frames, format_id)}
    _write(path, "", "({t}) can0 {id}#{data}\n", {**columns, "data": _hex(frames.data)})


def gzipped_candump(path, frames):
    candump(path, frames)
    path.write_bytes(igzip.compress(path.read_bytes(), 1))


def small_files(path, frames):
    path.mkdir()
    for first in range(0, len(frames), FRAMES_A_FILE):
        candump(path / f"{first:09}.log", frames.take(slice(first, first + FRAMES_A_FILE)))


def savvycan(path, frames):
    ids = _ids(frames, lambda n: f"{n & ID_MASK:08X},{'true' if n & EXTENDED else 'false'}")
    head = "Time Stamp,ID,Extended,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8\n"
    columns = {"t": frames.time_us, "id": ids, "data": _hex(frames.data, ",")}
    _write(path, head, "{t},{id},0,8,{data}\n", columns)


def asc(path, frames):
    date = "Fri May 17 08:00:00.000 am 2024"
    head = f"date {date}\nbase hex  timestamps absolute\ninternal events logged\n"
    head += f"Begin Triggerblock {date}\n"
    ids = _ids(frames, lambda n: f"{n & ID_MASK:X}{'x' * (n > ID_MASK)}".ljust(15))
    columns = {"t": _decimal(frames.time_us - START_US, 6), "data": _hex(frames.data, " ")}
    _write(
        path, head, "  {t} 1  {id} Rx   d 8 {data}\n", {**columns, "id": ids}, "End TriggerBlock\n"
    )


def trc(path, frames):
    days = START_US / 86_400e6 + 25_569
    head = f";$FILEVERSION=2.1\n;$STARTTIME={days:.11f}\n;$COLUMNS=N,O,T,B,I,d,R,L,D\n"
    columns = {
        "n": np.arange(len(frames)) + 1,
        "t": _decimal(frames.time_us - START_US, 3),
        "id": _ids(frames, lambda n: format_id(n).zfill(4)),
        "data": _hex(frames.data, " "),
    }
    _write(path, head, "  {n}  {t} DT 1  {id} Rx -  8    {data}\n", columns)


def blf(path, frames):
    fields = [("head", "S24"), ("ns", "<u8"), ("channel", "<u2"), ("flags", "u1"), ("dlc", "u1")]
    records = np.zeros(len(frames), [*fields, ("id", "<u4"), ("data", "8u1")])
    records["head"] = struct.pack("<4sHHLLL", b"LOBJ", 32, 1, records.itemsize, 1, 2)
    records["ns"], records["channel"], records["dlc"] = (frames.time_us - START_US) * 1000, 1, 8
    records["id"], records["data"] = frames.can_id, frames.data
    content, body = records.tobytes(), bytearray()
    for first in range(0, len(content), 1 << 17):
        packed = zlib.compress(plain := content[first : first + (1 << 17)], 1)
        body += struct.pack("<4sHHLLH6xL4x", b"LOBJ", 16, 1, 32 + len(packed), 10, 2, len(plain))
        body += packed + bytes(len(packed) % 4)
    sizes, start = (144 + len(body), 144 + len(content), len(frames)), (2024, 5, 5, 17, 8, 0, 0, 0)
    head = struct.pack("<4sL8xQQL4x8H8H", b"LOGG", 144, *sizes, *start, *start)
    path.write_bytes(head.ljust(144, b"\0") + body)


def _drive(count, step_ms, signals=_ENGINE | _PLACE):
    """Each signal's values, the times as `time`, and those in ISO 8601 as `iso`."""
    random, elapsed_ms = np.random.default_rng(0), np.arange(count) * step_ms
    columns = {"time": (START_US // 1000 + elapsed_ms).view("M8[ms]")}
    columns["iso"] = pc.replace_substring(_text(columns["time"]), " ", "T")
    for name, (unit, mean, swing) in signals.items():
        phase = elapsed_ms / random.uniform(3e5, 6e5) + random.normal(0, 2e-4, count).cumsum()
        noise = random.normal(0, swing / 100, count) if unit else 0
        columns[name] = (mean + swing * np.sin(phase) + noise).round(2 if unit else 6)
    return columns


def _headings(signals):
    return ",".join(f"{name}({unit})" if unit else name for name, (unit, *_) in signals.items())


def _cells(signals):
    return ",".join(f"{{{name}}}" for name in signals)


def plain_csv(path, count):
    signals = _ENGINE | _PLACE
    _write(
        path, f"time,{_headings(signals)}\n", f"{{iso}}Z,{_cells(signals)}\n", _drive(count, 100)
    )


def json_lines(path, count):
    pairs = "".join(f', "{name}": {{{name}}}' for name in _ENGINE | _PLACE)
    _write(path, "", '{{"time": "{iso}Z"' + pairs + "}}\n", _drive(count, 100))


def torque(path, count):
    signals, columns = _PLACE | _ENGINE, _drive(count, 200)
    columns["gps"] = pc.strftime(columns["time"].astype("M8[s]"), "%a %b %d %H:%M:%S GMT %Y")
    columns["device"] = pc.strftime(columns["time"], "%d-%b-%Y %H:%M:%S")
    head = f"GPS Time, Device Time, {_headings(signals)},0-100kph Time(s),1/4 mile time(s)\n"
    _write(path, head, f"{{gps}},{{device}},{_cells(signals)},-,-\n", columns)


def car_scanner(path, count):
    columns = {**_drive(count, 200, _ENGINE), "s": _decimal(np.arange(count) * 200, 3)}
    rows = (f'"{{s}}";"{name}";"{{{name}}}";"{unit}"\n' for name, (unit, *_) in _ENGINE.items())
    _write(path, '"SECONDS";"PID";"VALUE";"UNITS"\n', "".join(rows), columns)


def _fixes(count):
    columns = _drive(count, 1000, _PLACE | {"knots": ("kn", 30, 25), "height": ("m", 500, 40)})
    return {**columns, "satellites": 7 + np.arange(count) // 100 % 3}


def gpx(path, count):
    head = '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    point = (
        '<trkpt lat="{Latitude}" lon="{Longitude}"><ele>{height}</ele><time>{iso}Z</time>'
        "<sat>{satellites}</sat></trkpt>\n"
    )
    _write(path, f"{head}<trk><trkseg>\n", point, _fixes(count), "</trkseg></trk></gpx>\n")


def nmea(path, count):
    columns = _fixes(count)
    for name, digits in (("Latitude", 4), ("Longitude", 5)):
        degrees, part = np.divmod(columns[name], 1)
        columns[name] = _decimal(((degrees * 100 + part * 60) * 1e4).astype(int), 4, digits)
    for name, layout in (("clock", "%H%M%S"), ("date", "%d%m%y")):
        columns[name] = pc.strftime(columns["time"].astype("M8[s]"), layout)
    for name, template in (
        ("rmc", "GPRMC,{clock}.00,A,{Latitude},N,{Longitude},E,{knots},84.4,{date},,,A"),
        ("gga", "GPGGA,{clock}.00,{Latitude},N,{Longitude},E,1,0{satellites},0.9,{height},M,,M,,"),
    ):
        columns[name] = _filled(template, columns)
        columns[f"{name}_sum"] = _hex(np.bitwise_xor.reduceat(*_bytes(columns[name]))[:, None])
    _write(path, "", "${rmc}*{rmc_sum}\r\n${gga}*{gga_sum}\r\n", columns)


def canedge_lake(path, count):
    columns = _drive(count, 10, _ENGINE)
    table = pa.table({name.title().replace(" ", ""): columns[name] for name in _ENGINE})
    table = table.add_column(0, "t", [columns["time"].astype("M8[us]")])
    for first in range(0, count, ROWS_A_FILE):
        folder = path / "CAN1_engine" / f"{columns['time'][first].item():%Y/%m/%d}"
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.slice(first, ROWS_A_FILE), folder / f"{first:09}.parquet")
