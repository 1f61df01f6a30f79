"""Arrow rows as responses."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from fastapi import Response
from fastapi.responses import StreamingResponse

from odolake_collector.query.formats import csv_chunks, json_chunks

GEOJSON = "application/geo+json"
_BATCH_ROWS = 20_000


def reply(content: Any, media_type: str = "application/json") -> Response:
    """JSON, in which an Arrow table is an array of objects."""
    return Response(_ENCODER.encode(content), media_type=media_type)


def streamed(rows: Any, name: str, as_csv: bool) -> Response:
    reader = rows.combine_chunks().to_reader(_BATCH_ROWS)
    if not as_csv:
        return StreamingResponse(json_chunks(reader), media_type="application/json")
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(csv_chunks(reader), media_type="text/csv", headers=headers)


def routes(track: Any) -> Mapping[str, Any]:
    """A feature for each trip, with the time and the speed of each point among its properties."""
    points = track.sort_by([("trip_id", "ascending"), ("time", "ascending")])
    features, start = [], 0
    for counted in points["trip_id"].value_counts().to_pylist():
        trip, start = points.slice(start, counted["counts"]), start + counted["counts"]
        line = np.c_[trip["longitude"].to_numpy(), trip["latitude"].to_numpy()].tolist()
        geometry = {"type": "LineString", "coordinates": line}
        if len(line) == 1:
            geometry = {"type": "Point", "coordinates": line[0]}
        properties = {
            "trip_id": counted["values"],
            "vehicle": trip["vehicle"][0].as_py(),
            "points": trip.select(["time", "speed_kmh"]),
        }
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return {"type": "FeatureCollection", "features": features}


def _encodable(value: Any) -> Any:
    if isinstance(value, pa.Table):
        return msgspec.Raw(b"".join(json_chunks(value.combine_chunks().to_reader())))
    return value.tolist()  # numpy's


_ENCODER = msgspec.json.Encoder(enc_hook=_encodable)
