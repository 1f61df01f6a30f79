"""One file of a CANedge Parquet lake: a time column `t`, and a column for each signal."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odolake_collector.importers.exports.columns import listed
from odolake_collector.importers.exports.export import NO_TIME, Export, ReadOptions
from odolake_collector.importers.exports.numbers import floats
from odolake_collector.importers.exports.values import from_columns
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name, Samples

_CHUNK_VALUES = 1 << 20
_PLACE = re.compile(r"(?i)(?:^|/)([^/]+)/\d{4}/\d\d/\d\d/[^/]+\.parquet$")
_GNSS_MESSAGE = re.compile(r"(?i)CAN\d+_(gnss_?(pos|speed|altitude|odo|distance|attitude)|.*imu.*)")
_GNSS_UNITS = {
    signal: unit
    for unit, signals in {
        "deg": "Latitude Longitude Roll Pitch Heading RollAccuracy PitchAccuracy HeadingAccuracy",
        "m": "PositionAccuracy Altitude AltitudeAccuracy DistanceTrip DistanceAccuracy",
        "km": "DistanceTotal",
        "m/s": "Speed SpeedAccuracy",
        "m/s²": "AccelerationX AccelerationY AccelerationZ",
        "deg/s": "AngularRateX AngularRateY AngularRateZ",
    }.items()
    for signal in signals.split()
}


def canedge_message(path_or_key: str) -> str | None:
    """MESSAGE, of a path that ends in `MESSAGE/yyyy/mm/dd/*.parquet`."""
    match = _PLACE.search(path_or_key.replace("\\", "/"))
    return match[1] if match else None


class CanedgeParquet(Export):
    format = "CANedge Parquet"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        message = options.message or canedge_message(options.name or str(path.absolute()))
        if message is None:
            raise OdolakeError(
                "it is a Parquet file outside a CANedge lake, whose folders name the message; "
                "import the device's folder, laid out as MESSAGE/yyyy/mm/dd/*.parquet"
            )
        bus = re.match(r"CAN(\d+)_|(LIN\d+)_", message)
        self._source, self._message = (bus[1] or bus[2]) if bus else "canedge", message

    def _read(self) -> Iterator[Samples]:
        try:
            with pq.ParquetFile(self.path) as file:
                names = self._signals(file.schema_arrow)
                rows, done = max(_CHUNK_VALUES // (len(names) + 1), 1), 0
                for batch in file.iter_batches(rows, columns=["t", *names], use_threads=False):
                    done += len(batch)
                    self._progress = done / file.metadata.num_rows
                    self.skip(NO_TIME, batch["t"].null_count)
                    batch = batch.filter(batch["t"].is_valid())
                    # A CANedge keeps UTC, and the lake's timestamps leave that unsaid.
                    time = pc.cast(batch["t"], pa.timestamp("us"), safe=False)
                    values = {name: floats(batch[column]) for column, name in names.items()}
                    yield from_columns(np.asarray(time).astype(np.int64), values)
        except (pa.ArrowException, OSError) as error:
            raise OdolakeError(f"it is a damaged Parquet file; copy it again ({error})") from error

    def _signals(self, schema: pa.Schema) -> dict[str, Name]:
        if "t" not in schema.names or not pa.types.is_timestamp(schema.field("t").type):
            raise OdolakeError(
                "it is a Parquet file without the timestamp column `t` of a CANedge lake; "
                f"it has {listed(schema.names)}"
            )
        units = _GNSS_UNITS if _GNSS_MESSAGE.fullmatch(self._message) else {}
        numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
        names = {}
        for field in schema:
            if any(is_kind(field.type) for is_kind in numeric):
                names[field.name] = Name(self._source, self._message, field.name)
                self.units[names[field.name]] = units.get(field.name, "")
            elif field.name != "t":
                self.note(f"left out the column {field.name!r}, which holds no numbers")
        return names
