"""Real recordings through real processes: agent, Mosquitto, collector and an S3 server."""

import can
import cantools
import h3
import numpy as np
import pytest

from odolake_collector.storage import open_store
from tests.collector.harness import read_table
from tests.parts import wait_until


def test_the_rav4_equals_cantools_and_the_truth_files(
    recordings, odolake, spawn, mosquitto, bucket, tmp_path
):
    folder = recordings / "can/comma2k19"
    dbc = recordings / "dbc/opendbc/toyota_rav4_2017_pt_generated.dbc"
    places = "--lake", f"{bucket}/lake", "--vault", f"{bucket}/vault"
    odolake("init", "--broker", f"mqtt://127.0.0.1:{mosquitto.port}", *places)
    odolake("tenant", "add", "acme")
    odolake("device", "add", "acme", "my-rav4", "--dbc", f"can0={dbc}", "--out", tmp_path / "car")
    collector = spawn("odolake", "collect", "--no-upkeep")
    wait_until(lambda: "collecting from" in collector.output)
    config = tmp_path / "car/agent.toml"
    agent = spawn("odolake-agent", "run", "--config", config, "--replay", folder / "rav4.log")
    assert agent.wait() == 0, agent.output
    assert collector.stop() == 0, collector.output
    assert "my-rav4" not in collector.output

    rows = read_table(open_store(f"{bucket}/lake/acme/signals"))
    stored = sorted(
        (r["source"], r["message"], r["signal"], round(r["time"].timestamp() * 1e6), r["value"])
        for r in rows
    )
    database = cantools.database.load_file(dbc, strict=False)
    messages = {message.frame_id: message for message in database.messages}
    expected = sorted(
        ("can0", message.name, signal, round(frame.timestamp * 1e6), value)
        for frame in can.LogReader(folder / "rav4.log")
        if frame.channel == "can0" and (message := messages.get(frame.arbitration_id))
        for signal, value in message.decode(frame.data, False, allow_truncated=True).items()
        if not signal.startswith("VIN_")
    )
    assert len(expected) == 120_872 - 680
    assert stored == expected

    def series(message, signal):
        return np.array([row[3:] for row in stored if row[1:3] == (message, signal)])

    def truth(name):
        return np.loadtxt(folder / f"truth_{name}.csv", delimiter=",", skiprows=1)

    angle, fraction = (series("STEER_ANGLE_SENSOR", s) for s in ("STEER_ANGLE", "STEER_FRACTION"))
    wheel = series("WHEEL_SPEEDS", "WHEEL_SPEED_FL")
    assert np.allclose(angle[:, 1] + fraction[:, 1], truth("steering_angle")[:, 1], atol=1e-6)
    assert np.allclose(wheel[:, 1] / 3.6, truth("wheel_speed")[:, 1], atol=1e-6)
    assert np.abs(wheel[:, 0] - truth("wheel_speed")[:, 0] * 1e6).max() < 1


@pytest.mark.parametrize("location", ["coarse", "exact"])
def test_three_mf4_files_give_two_trips_and_their_cells(
    recordings, odolake, spawn, mosquitto, tmp_path, location
):
    dbc = recordings / "dbc/css/canmod-gps.dbc"
    odolake("init", "--broker", f"mqtt://127.0.0.1:{mosquitto.port}")
    odolake("tenant", "add", "acme", "--location", location)
    odolake("device", "add", "acme", "car", "--dbc", f"2={dbc}", "--out", tmp_path / "car")
    collector = spawn("odolake", "collect")
    wait_until(lambda: "collecting from" in collector.output)
    logs = sorted(recordings.glob("can/css_mf4/car_obd2_gnss_*"), reverse=True)
    replays = [part for log in logs for part in ("--replay", log)]
    agent = spawn("odolake-agent", "run", "--config", tmp_path / "car/agent.toml", *replays)
    assert agent.wait() == 0, agent.output

    def trips_by_the_collector_itself():
        trips = odolake.sql("acme", "select distance_km from trips order by start_time")
        return [trip["distance_km"] for trip in trips] == pytest.approx([11.5, 2.2], rel=0.03)

    wait_until(trips_by_the_collector_itself)
    assert collector.stop() == 0, collector.output
    odolake("aggregate", "acme")
    cells = odolake.sql("acme", "select * from cells where resolution = 8")
    track = odolake.sql("acme", "select distinct latitude, longitude from track")
    visited = {h3.latlng_to_cell(point["latitude"], point["longitude"], 8) for point in track}
    assert {cell["cell"] for cell in cells} == visited and len(visited) > 10
    assert sum(cell["distance_km"] for cell in cells) == pytest.approx(13.7, rel=0.03)
    assert (len(track) == len(visited)) == (location == "coarse")
