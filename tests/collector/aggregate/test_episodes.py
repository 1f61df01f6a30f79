import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from odolake_collector.aggregate.episodes import join
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from tests.collector.aggregate.lakes import Lake, S, at, circle, drive, seconds, series, us

HOT = {"name": "hot", "signal": "CAR.Coolant", "above": 105, "clear": 100}


def read(when, *codes, message=names.DTC_STORED, source="obd/7E8"):
    counts = {names.DTC_COUNT: len(codes), **dict.fromkeys(codes, 1)}
    return [series(f"{message}.{name}", [at(when)], n, source) for name, n in counts.items()]


def times_of(rows, *columns):
    return [tuple(us(row[column]) for column in columns) for row in rows]


def faults(lake):
    return times_of(lake.fresh("faults"), "first_seen", "last_seen", "cleared_at")


def test_each_episode_of_a_code_is_a_row_with_its_text_odometer_and_freeze_frame(lake):
    frame = {"P0171": 1, "EngineSpeed": 1726}
    lake.add(
        [
            *read("05 08:00"),
            *read("05 09:00", "P0171"),
            *(
                series(f"{names.FREEZE_FRAME}.{k}", [at("05 09:00:02")], v, "obd/7E8")
                for k, v in frame.items()
            ),
            series("CAR.Odometer", [at("05 09:00:30")], 51234),
            *read("08 09:00", "P0171"),
            *read("11 07:00"),
            *read("11 08:00", "P0171"),
        ]
    )
    assert faults(lake) == [
        (at("05 09:00"), at("08 09:00"), at("11 07:00")),
        (at("11 08:00"), at("11 08:00"), None),
    ]
    first, second = lake.rows("faults")
    assert "lean" in first["description"].lower()
    assert (first["code"], first["status"], first["odometer_km"]) == ("P0171", "stored", 51234)
    assert json.loads(first["freeze_frame"]) == {"EngineSpeed": 1726}
    assert (second["freeze_frame"], second["odometer_km"]) == (None, None)


def test_only_a_successful_read_of_the_same_list_clears_a_code(lake):
    lake.add(read("05 09:00", "P0171"))
    lake.add(drive(at("06 09:00")))  # every read failed, so there are no rows of them
    lake.add(read("07 09:00", source="obd/7E9") + read("07 09:00", message=names.DTC_PENDING))
    assert faults(lake) == [(at("05 09:00"), at("05 09:00"), None)]


def test_a_code_that_goes_from_pending_to_stored_is_one_episode(lake):
    lake.add(read("05 09:00", "P0420", message=names.DTC_PENDING) + read("06 09:00", "P0420"))
    lake.add(read("06 09:00:01", message=names.DTC_PENDING) + read("09 09:00"))
    assert faults(lake) == [(at("05 09:00"), at("06 09:00"), at("09 09:00"))]
    assert lake.rows("faults")[0]["status"] == "stored"


def test_a_late_read_splits_an_episode_and_its_erasure_joins_it_again(lake):
    lake.add(read("02 09:00", "P0171") + read("03 09:00") + read("05 09:00", "P0171"))
    lake.add(read("15 09:00", "P0171"))
    whole = faults(lake)
    late = lake.add(read("10 09:00"))
    assert [row[2] for row in faults(lake)] == [at("03 09:00"), at("10 09:00"), None]
    lake.remove(late)
    assert faults(lake) == whole


def test_hysteresis_holds_across_batches_and_days(lake):
    lake.configure(rules={"rule": [HOT]})
    readings = {"05 08:00": 103, "05 08:01": 106, "05 08:02": 102, "06 08:00": 101}
    readings |= {"08 08:00": 111, "08 08:01": 100, "08 08:02": 105}
    ids = set()
    for when, value in readings.items():
        lake.add([series("CAR.Coolant", [at(when)], value)])
        ids |= {event["event_id"] for event in lake.fresh("events")}
    (event,) = lake.rows("events")
    assert times_of([event], "start_time", "end_time") == [(at("05 08:01"), at("08 08:01"))]
    assert (event["rule"], event["peak"], ids) == ("hot", 111, {event["event_id"]})


def test_rules_on_roles_low_values_and_durations(lake):
    volts = [12.5] * 10 + [9] * 3 + [12.5] * 10 + [11] * 20 + [10.5, 12.5]
    start = at("05 23:59:35")
    lake.add([series("BODY.Volts", seconds(start, len(volts)), volts), *drive(at("05 08:00"))])
    low = {"name": "low", "signal": "BODY.Volts", "below": 11.5, "for_s": 5}
    lake.configure(rules={"rule": [low, {"name": "fast", "signal": "speed", "above": 50}]})
    events = lake.fresh("events")
    assert [(event["rule"], event["peak"]) for event in events] == [("fast", 60), ("low", 10.5)]
    assert times_of(events, "start_time", "end_time")[1] == (start + 28 * S, start + 44 * S)
    lake.configure(rules={"rule": [low]})
    assert lake.fresh("events") == events[1:]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"rule": [HOT | {"below": 1}]}, r"rule\[0\].*either `above` or `below`"),
        ({"rule": [HOT | {"clear": 110}]}, "put it below `above`"),
        ({"rule": [HOT | {"signal": "Coolant"}]}, "MESSAGE.SIGNAL"),
        ({"rule": [HOT | {"abve": 1}]}, "did you mean `above`"),
        ({"rule": [HOT, HOT]}, "two rules are named 'hot'"),
        ({"webhook": "fleet/hook"}, "give an http"),
    ],
)
def test_a_wrong_rule_is_explained(lake, rules, message):
    with pytest.raises(OdolakeError, match=message):
        lake.configure(rules=rules)


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append((self.path, self.headers["Idempotency-Key"], body))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_webhook_is_retried_with_the_same_id_and_then_left_alone(lake, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}/hook?key=secret"
    lake.configure(rules={"webhook": url, "rule": [HOT]})
    lake.add([series("CAR.Coolant", seconds(at("05 08:00"), 3), [110, 90, 120])])
    receiver.statuses.append(503)
    (warning,) = lake.run().warnings
    assert "answered 503; 2 events wait" in warning
    assert "secret" not in warning
    assert lake.run().events_posted == 2  # though no data has changed
    assert lake.run(rebuild=True).events_posted == 0
    first, second = (event["event_id"] for event in lake.rows("events"))
    assert [key for _, key, _ in receiver.posts] == [first, first, second]
    path, _, body = receiver.posts[-1]
    assert (path, body["start_time"], body["peak"]) == (
        "/hook?key=secret",
        "2024-03-05T08:00:02Z",
        120,
    )


def test_an_event_that_the_webhook_rejects_holds_up_no_other(lake, receiver, monkeypatch):
    now_s = time.time()
    monkeypatch.setattr(time, "time", lambda: now_s)
    lake.configure(rules={"webhook": f"http://127.0.0.1:{receiver.server_port}", "rule": [HOT]})
    lake.add([series("CAR.Coolant", seconds(at("05 08:00"), 2), [110, 90])])
    receiver.statuses.append(422)
    for _ in range(2):
        assert "rejected 1 event" in lake.run().warnings[0]
    lake.add([series("CAR.Coolant", [at("05 09:00")], 120)])
    assert lake.run().events_posted == 1
    now_s += 901
    assert lake.run().warnings == []
    assert [body["peak"] for _, _, body in receiver.posts] == [110, 120, 110]


def test_a_corrected_webhook_is_tried_at_once(lake, receiver, monkeypatch):
    now_s, url = time.time(), f"http://127.0.0.1:{receiver.server_port}"
    monkeypatch.setattr(time, "time", lambda: now_s)
    lake.configure(rules={"webhook": f"{url}/hok", "rule": [HOT]})
    lake.add([series("CAR.Coolant", [at("05 09:00")], 120)])
    receiver.statuses += [404, 404]
    for _ in range(3):
        assert "answered 404" in lake.run().warnings[0]
    lake.configure(rules={"webhook": f"{url}/hook", "rule": [HOT]})
    assert lake.run().warnings == []
    assert [path for path, _, _ in receiver.posts] == ["/hok", "/hok", "/hook"]


def test_one_old_fault_does_not_make_every_vehicle_read_its_past(lake, monkeypatch):
    lake.add(read("01 09:00", "P0171") + read("02 09:00", "P0171"), "faulty")
    lake.add(read("01 09:00") + read("02 09:00"), "sound")
    lake.run()
    seen, episodes = [], join.episodes
    monkeypatch.setattr(
        join, "episodes", lambda spells: seen.append(len(spells)) or episodes(spells)
    )
    lake.add(read("09 09:00"), "faulty"), lake.add(read("09 09:00", "P0420"), "sound")
    assert faults(lake) == [
        (at("09 09:00"), at("09 09:00"), None),
        (at("01 09:00"), at("02 09:00"), at("09 09:00")),
    ]
    assert sorted(seen) == [2, 5]


def test_a_visit_lasts_from_arrival_until_the_vehicle_is_seen_elsewhere(lake):
    lake.configure(places=[circle("depot", 48.087, 11, 300), circle("far", 50, 11, 300)])
    lake.add(drive(at("05 17:00")))
    assert [(visit["place"], visit["left_at"]) for visit in lake.fresh("visits")] == [
        ("depot", None)
    ]
    lake.add(drive(at("08 07:00"), latitude=48.087))
    visits = times_of(lake.fresh("visits"), "arrived_at", "left_at")
    assert visits == [(at("05 17:09:33"), at("08 07:00:29"))]


@pytest.mark.parametrize(("location", "radius_m"), [("coarse", 100), ("none", 5000)])
def test_a_place_finer_than_the_policy_is_refused(tmp_path, location, radius_m):
    with pytest.raises(OdolakeError, match=f"'gate' is finer than .* policy `{location}`"):
        Lake(tmp_path, location).configure(places=[circle("gate", 48, 11, radius_m)])
