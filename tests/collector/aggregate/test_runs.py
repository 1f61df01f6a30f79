import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from odolake_collector.aggregate import draft
from odolake_collector.aggregate.draft import Draft
from odolake_collector.aggregate.driving.geojson import cells_between
from odolake_collector.aggregate.episodes import join, webhook
from odolake_collector.aggregate.tables import DERIVED, TRIPS
from odolake_collector.aggregate.work import stage
from odolake_collector.lake.table import Table
from odolake_collector.storage import StorageError
from odolake_dbc.role import Role
from odolake_wire.errors import OdolakeError
from tests.collector.aggregate.lakes import (
    FAST,
    Lake,
    S,
    at,
    busy_days,
    configure_all,
    cut,
    drive,
    km,
    series,
    summary_config,
)


def redone(report):
    return {step.stage: step.vehicle_days for step in report.steps if step.vehicle_days}


def everything(lake):
    return {path: path.read_bytes() for path in lake.home.folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("seed", "zone"), [(1, "UTC"), (2, "Asia/Kolkata")])
def test_runs_over_shuffled_and_repeated_batches_equal_one_full_run(tmp_path, seed, zone):
    random = np.random.default_rng(seed)
    midnight = at("06 00:00") if zone == "UTC" else at("05 18:30")
    batches = []
    for device in ("car", "van"):
        data = busy_days(random, midnight)
        edges = np.sort(random.choice(np.concatenate([each.time_us for each in data]), 4))
        edges = [0, *edges, 2**62]
        batches += [(cut(data, *edges[i : i + 2]), device) for i in range(5)]
    batches += batches[::4]
    piecemeal, at_once = (Lake(tmp_path / name, timezone=zone) for name in "ab")
    configure_all(piecemeal), configure_all(at_once)
    erased = piecemeal.add(busy_days(random, midnight))
    for turn, index in enumerate(random.permutation(len(batches))):
        piecemeal.add(*batches[index])
        if turn == 4:
            piecemeal.remove(erased)
        if random.random() < 0.6:
            piecemeal.run()
    for batch in batches:
        at_once.add(*batch)
    piecemeal.run(), at_once.run()
    expected = at_once.tables()
    assert all(expected.values())
    assert piecemeal.tables() == expected


def test_every_table_exists_and_an_idle_run_writes_nothing(lake):
    lake.run()
    assert all(lake.home.table(lake.tenant, spec).find_snapshot() for spec in DERIVED)
    lake.add(drive(at("05 08:00")))
    assert lake.run().changed
    before = everything(lake)
    assert not lake.run().changed
    assert everything(lake) == before


def test_only_what_changed_is_redone(lake):
    for device in ("car", "van", "bus"):
        lake.add([each for day in "567" for each in drive(at(f"0{day} 08:00"), 2)], device)
    assert redone(lake.run())["trips"] == 9
    files = lake.add(drive(at("06 12:00"), 2), "van")
    assert redone(lake.run()) == {"trips": 1, "episodes": 1}
    compacted = lake.upload(drive(at("06 12:00"), 2), "van")
    lake.signals.snapshot().commit(compacted, files, data_change=False)
    lake.vehicle("new")
    assert redone(lake.run()) == {}
    lake.configure(summary_config())
    assert list(redone(lake.run())) == ["tripsummary"]
    halved = (Role("speed", "CAR", "Speed", factor=0.5),)
    lake.home.vault.update_device("acme", "bus", lambda d: msgspec.structs.replace(d, roles=halved))
    assert redone(lake.run()) == {"trips": 3, "episodes": 3, "tripsummary": 3}
    top = {trip["vehicle"]: trip["max_speed_kmh"] for trip in lake.rows("trips")}
    assert top == {"vrac": 60, "vnav": 60, "vsub": 30}
    assert len(lake.home.table(lake.tenant, TRIPS).snapshot().files()) == 3


def test_files_that_mix_many_vehicles_in_short_runs(lake):
    data, parts = drive(at("05 08:00")), []
    for second in reversed(range(0, 601, 5)):
        batch = cut(data, at("05 08:00") + second * S, at("05 08:00") + (second + 5) * S)
        parts += [lake.arrow(batch, f"car{number}") for number in range(3)]
    rows = pa.concat_tables(parts).combine_chunks()
    lake.signals.snapshot().commit([lake.signals.upload(rows, dt.date(2024, 3, 5))])
    assert [trip["distance_km"] for trip in lake.fresh("trips")] == [pytest.approx(km())] * 3
    assert [day["values_stored"] for day in lake.rows("daily")] == [1803] * 3


def test_many_small_tasks_and_files_give_the_same_tables(lake, monkeypatch):
    configure_all(lake)
    for number in range(3):
        lake.add(busy_days(np.random.default_rng(number), at("06 00:00")), f"car{number}")
    lake.run()
    expected = lake.tables()
    monkeypatch.setattr(stage, "_TASK_VALUES", 1)
    monkeypatch.setattr(stage, "_FEWEST_VEHICLES", 1)
    monkeypatch.setattr(join, "_VEHICLE_DAYS_AT_ONCE", 1)
    monkeypatch.setattr(draft, "_FILE_ROWS", 500)
    lake.run(rebuild=True)
    lake.add([series("CAR.Speed", [at("06 12:00")], 0)], "car1")
    lake.run()
    expected["daily"] = lake.rows("daily")  # which counts the added value
    assert lake.tables() == expected


def test_an_erased_vehicle_leaves_every_table_and_was_never_in_a_log(lake):
    configure_all(lake)
    lake.add(busy_days(np.random.default_rng(1), at("06 00:00")), "keeper")
    lake.run()
    expected = lake.tables()
    files = lake.add(busy_days(np.random.default_rng(2), at("06 00:00")), "leaver")
    lake.run()
    for path, content in everything(lake).items():
        if "devices" not in path.parts:
            assert b"leaver" not in content
            assert b"vrevael" not in content or (
                "_delta_log" not in path.parts and path.suffix == ".parquet"
            )
    lake.remove(files)
    lake.home.vault.documents("acme").delete(["devices/leaver.json"])
    lake.run()
    assert lake.tables() == expected
    assert "vrevael" not in str(lake.rows("runs"))


@pytest.mark.parametrize("frozen_before", [None, dt.date(2024, 3, 7)])
def test_a_vehicle_that_the_vault_forgot_leaves_every_table(lake, frozen_before):
    configure_all(lake)
    lake.add(busy_days(np.random.default_rng(2), at("06 00:00")))
    lake.run()
    lake.change_tenant(frozen_before=frozen_before)
    lake.home.vault.documents("acme").delete(["devices/car.json"])
    lake.run()
    assert not any(lake.tables().values())


def test_days_past_retention_are_frozen_even_in_a_rebuild(lake):
    configure_all(lake)
    data = drive(at("04 08:00")) + drive(at("05 23:55")) + drive(at("06 08:00"))
    files = lake.add(data)
    lake.run()
    before = lake.tables()
    lake.change_tenant(frozen_before=dt.date(2024, 3, 6))
    lake.remove(files[:2], data_change=False)
    lake.run(rebuild=True)
    for name in ("trips", "tripsummary", "track", "daily", "events", "visits"):
        assert lake.rows(name) == before[name], name


def test_a_log_entry_or_a_file_that_is_gone_still_gives_the_right_rows(lake):
    lake.run()
    files = lake.add(drive(at("05 08:00")))
    lake.signals.snapshot().commit(lake.upload(drive(at("05 08:00"))), files, data_change=False)
    lake.signals.store.delete([files[0].path])
    assert len(lake.fresh("trips")) == 1
    lake.add(drive(at("09 08:00")))
    missed = lake.signals.snapshot().version
    lake.add(drive(at("12 08:00")))
    lake.signals.snapshot().delta.create_checkpoint()
    lake.signals.store.delete(f"_delta_log/{version:020}.json" for version in range(missed + 1))
    assert len(lake.fresh("trips")) == 3


def test_a_failed_run_leaves_the_results_whole_and_is_recorded(lake):
    lake.add(drive(at("05 08:00")))
    lake.run()
    before = lake.tables()
    lake.add(drive(at("04 08:00")))
    (file,) = lake.add(drive(at("06 08:00")))
    content = lake.signals.store.get(file.path)
    lake.signals.store.put(file.path, content[:100])
    with pytest.raises(OdolakeError, match=file.path):
        lake.run()
    assert lake.tables() == before
    assert sum(file.path in (row["error"] or "") for row in lake.rows("runs")) == 1
    lake.signals.store.put(file.path, content)
    assert len(lake.fresh("trips")) == 3


@pytest.mark.parametrize("stop_at", ["faults", "cells", "runs"])
def test_a_run_that_stops_between_commits_is_put_right(lake, monkeypatch, stop_at):
    configure_all(lake)
    lake.add(drive(at("05 08:00")))
    lake.run()
    expected, commit = lake.tables(), Draft.commit

    def failing(self, marks):
        if self.table.spec.name == stop_at:
            raise StorageError("the disk is full")
        commit(self, marks)

    files = lake.add(busy_days(np.random.default_rng(1), at("08 00:00")))
    with monkeypatch.context() as patch, pytest.raises(OdolakeError, match="disk is full"):
        patch.setattr(Draft, "commit", failing)
        lake.run()
    lake.remove(files)
    lake.run()
    assert lake.tables() == expected


def test_a_run_fenced_off_by_the_sweep_starts_again(lake, monkeypatch):
    lake.add(drive(at("05 08:00")))
    trips, commit, swept = lake.home.table(lake.tenant, TRIPS), Draft.commit, []

    def after_a_sweep(self, marks):
        if not swept:
            swept.extend(e.key for e in trips.store.entries() if e.key.startswith("date="))
            trips.snapshot().commit(transactions={"rewrite": 0})
            trips.store.delete(swept)
        commit(self, marks)

    monkeypatch.setattr(Draft, "commit", after_a_sweep)
    assert len(lake.fresh("trips")) == len(swept) == 1


@pytest.mark.parametrize("table", ["signals", "passages", "events"])
def test_what_reads_beside_a_run_starts_again_after_a_sweep(lake, monkeypatch, table):
    configure_all(lake)
    lake.add(drive(at("05 08:00"), 2))
    lake.run()
    open_file, swept = Table.open, []

    def swept_once(self, file, **options):
        if self.spec.name == table and not swept:
            swept.append(file)
            raise FileNotFoundError(file.path)
        return open_file(self, file, **options)

    monkeypatch.setattr(Table, "open", swept_once)
    monkeypatch.setattr(webhook, "_post", lambda url, event: (True, None))
    rules = {"rule": [FAST], "webhook": "http://127.0.0.1"}
    assert lake.configure(summary_config(), rules) == []
    assert cells_between(lake.home, lake.tenant, 8, dt.date.min, dt.date.max)
    assert lake.run().events_posted == len(swept) == 1


def test_racing_runs_double_nothing(lake):
    lake.vehicle("car")

    def work(hour):
        for day in "56":
            lake.add(drive(at(f"0{day} {hour}:00"), 2))
            lake.run()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, ["08", "10", "12"]))
    assert len(lake.rows("trips")) == 6
    assert [day["trips"] for day in lake.rows("daily")] == [3, 3]


def test_checks_flag_what_fails(lake):
    lake.add(drive(at("05 23:55")))
    assert lake.run().warnings == []
    trips = Draft(lake.home.table(lake.tenant, TRIPS).snapshot())
    trips.append(dt.date(2024, 3, 5), trips.read(dt.date(2024, 3, 5)))
    trips.commit({})
    lake.add([series("CAR.Speed", [at("06 12:00"), time.time_ns() // 1000 + 7200 * S], 900)], "van")
    assert len(lake.run().warnings) == 3
    assert {row["stage"] for row in lake.rows("runs") if row["error"]} == {
        "check: no overlapping trips",
        "check: no impossible speed",
        "check: no time in the future",
    }
