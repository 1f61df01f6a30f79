"""A log and a DBC to Parquet with other tools: `python -m benchmarks.file_peers PEER LOG DBC OUT`.

Both write a row for each value, as `odolake decode` does.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_NAME = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [("message", _NAME), ("signal", _NAME), ("time", pa.timestamp("us", "UTC")), ("value", "f8")]
)


def _table(message, signal, time_us, values):
    zeros = pa.array(np.zeros(len(values), np.int32))
    names = [pa.DictionaryArray.from_arrays(zeros, [name]) for name in (message, signal)]
    return pa.table([*names, time_us, np.asarray(values, np.float64)], schema=SCHEMA)


def with_asammdf(log, dbc, writer):
    from asammdf import MDF

    with MDF(log) as raw:
        decoded = raw.extract_bus_logging({"CAN": [(dbc, 0)]})
    start_us = round(decoded.header.start_time.timestamp() * 1e6)
    for index, group in enumerate(decoded.groups):
        message = group.channel_group.acq_source.path.split(".")[-1]
        wanted = [(None, index, channel) for channel in range(1, len(group.channels))]
        signals = decoded.select(wanted, ignore_value2text_conversions=True, copy_master=False)
        time_us = start_us + np.rint(signals[0].timestamps * 1e6).astype(np.int64)
        for signal in signals:
            writer.write_table(_table(message, signal.name, time_us, signal.samples))


def with_cantools(log, dbc, writer):
    sys.modules["asammdf"] = None  # python-can would import it, though this needs none of it
    import can
    import cantools

    database = cantools.database.load_file(dbc, encoding="utf-8", strict=False)
    frames = can.CanutilsLogReader(log)
    rows = ((f.timestamp, f.arbitration_id, f.is_extended_id, f.data) for f in frames)
    decode_with_cantools(database, rows, writer)


def decode_with_cantools(database, frames, writer):
    from cantools.database import DecodeError

    messages = {(each.frame_id, each.is_extended_frame): each for each in database.messages}
    columns = {}

    def flush():
        for (message, names), (times, rows) in columns.items():
            time_us = np.rint(np.array(times) * 1e6).astype(np.int64)
            for name, values in zip(names, np.array(rows, np.float64).T, strict=True):
                writer.write_table(_table(message, name, time_us, values))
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


if __name__ == "__main__":
    peer, log, dbc, out = sys.argv[1:]
    with pq.ParquetWriter(out, SCHEMA) as parquet:
        {"asammdf": with_asammdf, "cantools": with_cantools}[peer](log, dbc, parquet)
