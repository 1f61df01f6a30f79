"""Files to Parquet with other tools: `python -m benchmarks.file_peers PEER LOG DBC OUT`.

Each writes a row for each value, as `odolake decode` does, and imports only what it needs.
LOG may be a folder of files.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import best_of

_NAME = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [("message", _NAME), ("signal", _NAME), ("time", pa.timestamp("us", "UTC")), ("value", "f8")]
)
_KMH_A_KNOT = 1.852


def _table(message, signal, time_us, values):
    zeros = pa.array(np.zeros(len(values), np.int32))
    names = [pa.DictionaryArray.from_arrays(zeros, [name]) for name in (message, signal)]
    return pa.table([*names, time_us, np.asarray(values, np.float64)], schema=SCHEMA)


def _write_rows(writer, message, names, times_s, rows):
    time_us = np.rint(np.array(times_s) * 1e6).astype(np.int64)
    for name, values in zip(names, np.array(rows, np.float64).T, strict=True):
        writer.write_table(_table(message, name, time_us, values))


def _files(path):
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def with_asammdf(log, dbc, writer):
    from asammdf import MDF

    with MDF(log) as raw:
        decode_with_asammdf(raw, dbc, writer)


def decode_with_asammdf(raw, dbc, writer):
    for message, time_us, signals in asammdf_messages(raw, dbc):
        for signal in signals:
            writer.write_table(_table(message, signal.name, time_us, signal.samples))


def asammdf_messages(raw, dbc):
    decoded = raw.extract_bus_logging({"CAN": [(dbc, 0)]})
    start_us = round(decoded.header.start_time.timestamp() * 1e6)
    for index, group in enumerate(decoded.groups):
        message = group.channel_group.acq_source.path.split(".")[-1]
        wanted = [(None, index, channel) for channel in range(1, len(group.channels))]
        signals = decoded.select(wanted, ignore_value2text_conversions=True, copy_master=False)
        yield message, start_us + np.rint(signals[0].timestamps * 1e6).astype(np.int64), signals


def with_cantools(log, dbc, writer):
    sys.modules["asammdf"] = None  # python-can would import it, though this needs none of it
    import can
    import cantools

    if log.suffix == ".csv":
        rows = _savvycan_rows(log)
    else:
        frames = (f for path in _files(log) for f in can.LogReader(path, relative_timestamp=False))
        rows = ((f.timestamp, f.arbitration_id, f.is_extended_id, f.data) for f in frames)
    database = cantools.database.load_file(dbc, encoding="utf-8", strict=False)
    decode_with_cantools(database, rows, writer)


def _savvycan_rows(log):
    """python-can does not read these."""
    with log.open() as lines:
        next(lines)
        for time_us, can_id, extended, _, _, *data in (line.split(",") for line in lines):
            content = bytes.fromhex("".join(data))
            yield int(time_us) / 1e6, int(can_id, 16), extended == "true", content


def decode_with_cantools(database, frames, writer):
    from cantools.database import DecodeError

    messages = {(each.frame_id, each.is_extended_frame): each for each in database.messages}
    columns = {}

    def flush():
        for (message, names), (times, rows) in columns.items():
            _write_rows(writer, message, names, times, rows)
        columns.clear()

    for count, (time_s, can_id, extended, data) in enumerate(frames, 1):
        if message := messages.get((can_id, extended)):
            try:
                values = message.decode(data, decode_choices=False, allow_truncated=True)
            except DecodeError:
                continue
            times, rows = columns.setdefault((message.name, tuple(values)), ([], []))
            times.append(time_s)
            rows.append(tuple(values.values()))
        if count % 1_000_000 == 0:
            flush()
    flush()


def time_cantools(dbc_text, frames, out):
    """Seconds to decode and write frames that are already Python objects in memory."""
    import cantools

    from odolake_wire.frames import ID_MASK

    database = cantools.database.load_string(dbc_text, "dbc", strict=False)
    rows = [
        (f.time_us / 1e6, f.can_id & ID_MASK, f.can_id > ID_MASK, f.data) for f in frames.rows()
    ]

    def work():
        with pq.ParquetWriter(out, SCHEMA) as writer:
            decode_with_cantools(database, rows, writer)

    return best_of(1, work)[0]


def with_pandas(log, _, writer):
    """It is told each file's layout and time format, which we must find out."""
    import pandas as pd

    for path in _files(log):
        if path.suffix == ".parquet":
            times = (table := pd.read_parquet(path)).pop("t")
        elif path.suffix == ".jsonl":
            table = pd.read_json(path, lines=True, convert_dates=False)
            times = pd.to_datetime(table.pop("time"), format="ISO8601")
        elif path.name == "trackLog.csv":
            table = pd.read_csv(path, skipinitialspace=True, na_values="-").drop(columns="GPS Time")
            times = pd.to_datetime(table.pop("Device Time"), format="%d-%b-%Y %H:%M:%S.%f")
        elif path.name[0].isdigit():  # Car Scanner's
            table = pd.read_csv(path, sep=";").pivot(index="SECONDS", columns="PID", values="VALUE")
            start = pd.to_datetime(path.stem, format="%Y-%m-%d %H-%M-%S")
            times = start + pd.to_timedelta((table.index * 1000).round(), "ms")
        else:
            times = pd.to_datetime((table := pd.read_csv(path)).pop("time"), format="ISO8601")
        time_us = pd.DatetimeIndex(times).as_unit("us").asi8
        for name, values in table.items():
            given = values.notna().to_numpy()
            writer.write_table(_table("TABLE", name.split("(")[0], time_us[given], values[given]))


def with_pynmea2(log, _, writer):
    import pynmea2

    times_s, rows = [], []
    with log.open() as lines:
        for sentence in (pynmea2.parse(line, check=True) for line in lines):
            if sentence.sentence_type == "RMC":
                times_s.append(sentence.datetime.timestamp())
                fix = sentence.latitude, sentence.longitude, sentence.spd_over_grnd * _KMH_A_KNOT
            else:
                rows.append((*fix, sentence.altitude, int(sentence.num_sats)))
    names = "Latitude", "Longitude", "Speed", "Altitude", "Satellites"
    _write_rows(writer, "GNSS", names, times_s, rows)


def with_elementtree(log, _, writer):
    from datetime import datetime
    from xml.etree import ElementTree

    times_s, rows, space = [], [], "{http://www.topografix.com/GPX/1/1}"
    for point in ElementTree.parse(log).iter(f"{space}trkpt"):
        time, *others = (point.findtext(space + tag) for tag in ("time", "ele", "sat"))
        times_s.append(datetime.fromisoformat(time).timestamp())
        rows.append(list(map(float, (point.get("lat"), point.get("lon"), *others))))
    _write_rows(writer, "GNSS", ("Latitude", "Longitude", "Altitude", "Satellites"), times_s, rows)


if __name__ == "__main__":
    peer, log, dbc, out = sys.argv[1:]
    with pq.ParquetWriter(out, SCHEMA) as parquet:
        globals()[f"with_{peer.lower()}"](Path(log), dbc, parquet)
