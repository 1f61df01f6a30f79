"""Bytes in the lake after compaction, against the same values as a Parquet table per message,
written with pyarrow's defaults. No recording is repeated."""

import io
import os
import subprocess
import tempfile
from pathlib import Path

import polars
import pyarrow.parquet as pq

from benchmarks.measure import report
from tests.parts import BIN, RECORDINGS

# The files, and each bus's DBC.
CASES = {
    "Toyota RAV4": ("can/comma2k19/rav4.log", {"can0": "opendbc/toyota_rav4_2017_pt_generated"}),
    "Hyundai Kona": ("can/kona/230112*", {"0": "kona/pcan", "1": "opendbc/hyundai_kia_generic"}),
    "OBD-II, GNSS and IMU": ("can/css_mf4/car_obd2*", {"2": "css/canmod-gps"}),
    "J1939 truck": ("can/css_mf4/j1939_gnss.MF4", {"1": "css/CSS-Electronics-SAE-J1939-DEMO"}),
    "Torque": ("apps/torque/trackLog.csv", {}),
}


def compacted(home, files, dbcs):
    def odolake(*words):
        environment = {**os.environ, "ODOLAKE_HOME": str(home)}
        subprocess.run([BIN / "odolake", *words], env=environment, check=True, capture_output=True)

    options = [f"--dbc={bus}={RECORDINGS}/dbc/{name}.dbc" for bus, name in dbcs.items()]
    start = ["--start", "2024-05-17T08:00:00Z"] if "kona" in files else []  # it has no date
    odolake("tenant", "add", "acme", "--location", "exact")
    odolake("device", "add", "acme", "car", *options)
    odolake("import", "acme", "car", *RECORDINGS.glob(files), *start)
    odolake("upkeep")
    return list(home.glob("lake/acme/signals/date=*/*.parquet"))


def bytes_by_message(rows):
    repeat = polars.int_range(polars.len()).over("source", "message", "signal", "time")
    rows = rows.with_columns(repeat=repeat)
    total = 0
    for message in rows.partition_by("source", "message"):
        wide = message.pivot("signal", index=["time", "repeat"], values="value").sort("time")
        pq.write_table(wide.drop("repeat").to_arrow(), file := io.BytesIO())
        total += file.tell()
    return total


def main() -> None:
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as home:
            files = compacted(Path(home), *case)
            ours = sum(file.stat().st_size for file in files)
            rows = polars.read_parquet(
                files, columns=["source", "message", "signal", "time", "value"]
            )
        sizes = ours / len(rows), "a table per message", bytes_by_message(rows) / len(rows)
        report(f"bytes in the lake, {name}", *sizes, "B a value", 1.34)


if __name__ == "__main__":
    main()
