import gzip
import shutil

import pytest

from odolake_collector.importers import pool, recording
from odolake_collector.ingest import rows as row_writer
from odolake_collector.ingest.reading import Reading
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.storage import open_store
from odolake_dbc.logs import content_id
from odolake_wire.errors import OdolakeError
from tests.collector.dying import run_until
from tests.collector.harness import (
    DAY,
    DBC,
    T0,
    Fleet,
    candump,
    count_frames,
    counting,
    stored_bytes,
    verdicts,
)


@pytest.fixture
def log(tmp_path):
    return candump(tmp_path / "drive.log", count_frames(range(10)))


def test_a_file_adds_each_row_once_under_any_name(any_fleet, log, tmp_path):
    said = any_fleet.run("import", "acme", "van-one", log)
    assert "10 frames read, 10 decoded (100.0%), 10 values stored" in said
    assert "2023-11-14 22:13:20 to 2023-11-14 22:13:29 UTC" in said
    (tmp_path / "other.gz").write_bytes(gzip.compress(log.read_bytes()))
    again = any_fleet.run("import", "acme", "van-one", log, tmp_path / "other.gz")
    assert again.count("imported before") == 2
    assert any_fleet.values() == list(range(10))


def test_a_new_dbc_or_start_replaces_that_files_rows_and_no_others(fleet, log):
    fleet.collect(fleet.sealed(counting(20)))
    others = list(range(100, 105))
    fleet.run("import", "acme", "van-one", log)
    for scale in (2, 1):
        fleet.dbc_path.write_text(DBC.replace("0|32@1+ (1,0)", f"0|32@1+ ({scale},0)"))
        said = fleet.run("import", "acme", "van-one", log, "--dbc", fleet.dbc_path)
        assert "in place of its old ones" in said
        assert fleet.values() == [scale * n for n in range(10)] + others
    fleet.run("import", "acme", "van-one", log, "--start", "2024-05-01T10:00:00+02:00")
    assert fleet.values() == [*range(10), *others]
    assert {f"{r['time']:%F %H}" for r in fleet.rows() if r["value"] < 10} == {"2024-05-01 08"}


def test_replaying_and_importing_one_file_double_nothing(fleet, log):
    replayed = [fleet.sealed(counting(n), n, stream=content_id(log)) for n in (0, 1)]
    fleet.collect(replayed[0])
    fleet.run("import", "acme", "van-one", log)
    assert verdicts(fleet.collect(*replayed)) == [(0, "STORED"), (1, "STORED")]
    assert fleet.values() == list(range(10))


@pytest.mark.parametrize(
    "step", ["after:lake.table.Table.upload", "after:lake.table.Snapshot.commit"]
)
def test_a_crash_halfway_doubles_nothing(fleet, log, step):
    assert run_until(step, fleet, "import", "acme", "van-one", log)
    assert fleet.values() in ([], list(range(10)))
    fleet.run("import", "acme", "van-one", log)
    assert fleet.values() == list(range(10))


def test_one_bad_file_stops_no_other_and_the_status_tells(fleet, tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    candump(folder / "a.log", count_frames(range(5)))
    candump(folder / "b-relative.log", count_frames(range(5, 10), start_us=0))
    (folder / "c.bin.log").write_bytes(bytes(range(256)))
    (folder / "d-empty.log").touch()
    candump(folder / "e.log", count_frames(range(10, 15)))
    (folder / "README.md").write_text("notes")
    said = fleet.run("import", "acme", "van-one", folder, tmp_path / "absent.log", fails=True)
    assert "2 imported, 4 failed" in said and "--start" in said and "README" not in said
    assert fleet.values() == [*range(5), *range(10, 15)]


@pytest.fixture
def card(tmp_path):
    (folder := tmp_path / "card").mkdir()
    for n in range(4):
        candump(folder / f"{n}.log", count_frames(range(5 * n, 5 * n + 5)))
    return folder


def test_small_files_share_a_commit_and_each_can_be_replaced_alone(fleet, card):
    signals = fleet.home.table(fleet.tenant, SIGNALS)
    version = signals.snapshot().version
    assert fleet.run("import", "acme", "van-one", card).count(", 5 values stored") == 4
    assert (signals.snapshot().version, len(signals.snapshot().files())) == (version + 1, 1)
    fleet.dbc_path.write_text(DBC.replace("0|32@1+ (1,0)", "0|32@1+ (1,100)"))
    new = candump(card / "new.log", count_frames([20]))
    said = fleet.run("import", "acme", "van-one", card / "1.log", new, "--dbc", fleet.dbc_path)
    assert ["in place" in line for line in said.splitlines() if "stored" in line] == [True, False]
    assert sorted(fleet.values()) == [*range(5), *range(10, 20), *range(105, 110), 120]


def test_a_shared_file_names_nothing_that_has_no_row_in_it(fleet, card):
    candump(card / "later.log", count_frames([20], start_us=T0 + DAY))
    fleet.run("import", "acme", "van-one", card)
    signals = fleet.home.table(fleet.tenant, SIGNALS)
    files = [signals.open(f, read_dictionary=["stream"]) for f in signals.snapshot().files()]
    assert [len(file.read()["stream"].chunk(0).dictionary) for file in files] == [4, 1]


@pytest.mark.parametrize("small_frames", [0, 100])
def test_a_file_that_fails_halfway_leaves_no_row_in_a_shared_commit(
    fleet, card, monkeypatch, small_frames
):
    batches = recording.Recording.batches

    def failing(self):
        yield from batches(self)
        if self.path.name == "1.log":
            raise OdolakeError("it is damaged")

    monkeypatch.setattr(recording.Recording, "batches", failing)
    monkeypatch.setattr(row_writer, "_DECODE_ROWS", 1)
    monkeypatch.setattr(pool, "_SMALL_FRAMES", small_frames)
    assert "3 imported, 1 failed" in fleet.run("import", "acme", "van-one", card, fails=True)
    assert fleet.values() == [*range(5), *range(10, 20)]


@pytest.mark.parametrize(
    ("numbers", "said"), [(range(10, 15), "imported before"), (range(11, 14), "not stored again")]
)
def test_another_import_of_the_same_values_meanwhile_doubles_nothing(
    fleet, card, tmp_path, monkeypatch, numbers, said
):
    finish = row_writer.RowWriter.finish

    def overtaken(self):
        monkeypatch.setattr(row_writer.RowWriter, "finish", finish)
        fleet.run("import", "acme", "van-one", candump(tmp_path / "x.log", count_frames(numbers)))
        return finish(self)

    monkeypatch.setattr(row_writer.RowWriter, "finish", overtaken)
    assert fleet.run("import", "acme", "van-one", card).count(said) == 1
    assert fleet.values() == list(range(20))


def test_a_bucket_with_a_folder_for_each_device(fleet, bucket, tmp_path):
    store = open_store(bucket)
    for device, numbers in (("2F6913DB", range(5)), ("7512BE4D", range(5, 10))):
        content = candump(tmp_path / "part.log", count_frames(numbers)).read_bytes()
        store.put(f"{device}/00000001/00000001.log", content)
        store.put(f"{device}/device.json", b"{}")
    fleet.run("import", "acme", "--device-from-folder", bucket, "--dbc", fleet.dbc_path)
    assert fleet.values(vehicle=fleet.pseudonym("2F6913DB")) == list(range(5))
    assert fleet.values(vehicle=fleet.pseudonym("7512BE4D")) == list(range(5, 10))
    assert b"2F6913DB" not in stored_bytes(fleet.home.lake(fleet.tenant))
    one = f"{bucket}/2F6913DB/00000001/00000001.log"
    assert "imported before" in fleet.run("import", "acme", "2F6913DB", one)
    assert "absent" in fleet.run("import", "acme", "2F6913DB", f"{bucket}/absent", fails=True)


def test_a_table_gets_roles_units_and_the_policy_with_no_configuration(fleet, tmp_path):
    rows = (
        f"{(T0 + DAY) // 10**6 + n},{48.1372934 + n * 1e-4:.7f},11.5754821,25,530.5,4711\n"
        for n in range(200)
    )
    path = tmp_path / "van-one.csv"
    path.write_text("timestamp,lat,lon,speed (mph),altitude,driver_id\n" + "".join(rows))
    fleet.run("import", "acme", "van-one", path)
    fleet.run("aggregate", "acme")
    assert {row["signal"] for row in fleet.rows()} == {"lat", "lon", "speed"}
    assert len(set(fleet.values("lat"))) < 6
    [trip] = fleet.rows("trips")
    assert trip["max_speed_kmh"] == pytest.approx(25 * 1.609344)
    assert trip["distance_km"] == pytest.approx(25 * 1.609344 * 199 / 3600, rel=0.01)
    assert [r["unit"] for r in fleet.rows("catalog") if r["signal"] == "speed"] == ["km/h"]
    assert b"van-one" not in stored_bytes(fleet.home.lake(fleet.tenant))


def test_torque_gives_its_drive_and_neither_position_pair(recordings, fleet):
    fleet.run("import", "acme", "van-one", recordings / "apps/torque")
    fleet.run("aggregate", "acme")
    [trip] = fleet.rows("trips")
    assert 39.7 * 0.98 < trip["distance_km"] < 41.1 * 1.02
    distinct = {}
    for row in fleet.rows():
        distinct.setdefault(row["signal"], set()).add(row["value"])
    assert not [name for name in distinct if "Altitude" in name or "Bearing" in name]
    for name in ("Latitude", "Longitude", "GPS Latitude", "GPS Longitude"):
        assert 20 < len(distinct[name]) < 80, name


REFUSED = {
    "BusMasterLog.log": "BusMaster",
    "CRTD_Log.txt": "CRTD",
    "CarBusAnalyzer.trc": "PEAK",
    "test_CanErrorFrames.asc": "error frames",
    "test_CanErrorFrameExt.blf": "error frames",
    "route.gpx": "time",
}


def test_every_public_log_imports_or_is_refused_clearly(recordings, tmp_path):
    fleet = Fleet.at(tmp_path, devices=())
    for folder in ("can", "apps", "gps"):
        shutil.copytree(recordings / folder, tmp_path / "logs" / folder)
    (tmp_path / "logs/apps/ved/ved_sample.csv").unlink()  # it holds ten vehicles
    dated = "--start", "2024-05-01T08:00:00Z", "--timezone", "Europe/Berlin"
    said = fleet.run(
        "import", "acme", "--device-from-folder", tmp_path / "logs", *dated, fails=True
    )
    errors = dict(
        line.removeprefix("Error: ").split(": ", 1)
        for line in said.splitlines()
        if line.startswith("Error: ")
    )
    errors = {path.rpartition("/")[2].split()[0]: message for path, message in errors.items()}
    assert errors.keys() == REFUSED.keys(), errors
    for name, message in errors.items():
        assert REFUSED[name].lower() in message.lower()


def test_a_log_saved_another_way_or_since_grown_doubles_nothing(fleet, tmp_path):
    short, long = (candump(tmp_path / f"{n}.log", count_frames(range(n))) for n in (40, 60))
    (crlf := tmp_path / "crlf.log").write_bytes(long.read_bytes().replace(b"\n", b"\r\n"))
    fleet.run("import", "acme", "van-one", short, long, crlf)
    assert "part of a longer file" in fleet.run("import", "acme", "van-one", short)
    assert fleet.values() == list(range(60))
    fleet.run("import", "acme", "van-one", crlf, "--start", "2024-05-01T08:00:00Z")
    assert fleet.values() == list(range(60))


@pytest.mark.parametrize(
    ("header", "coarsened"),
    [
        ("Lat [WGS84],Lon [WGS84]", True),
        ("Latitude (°N),Longitude (°E)", True),
        ("gpslat,gpslon", True),
        ("lattitude,longtitude", True),
        ("pos_x,pos_y", False),
        ("широта,долгота", False),
        ("a,b", False),
    ],
)
def test_no_spelling_lets_an_exact_position_through(fleet, tmp_path, header, coarsened):
    rows = (
        f"{T0 // 10**6 + n},{48.137154 + n * 1.3e-5:.6f},11.576124,{n / 7 + 3:.6f},7\n"
        for n in range(50)
    )
    (path := tmp_path / "log.csv").write_text(f"time,{header},load,driver\n" + "".join(rows))
    said = fleet.run("import", "acme", "van-one", path)
    rows = [row for row in fleet.rows() if row["message"] == "CSV"]
    assert not {48.137154, 11.576124} & {row["value"] for row in rows}
    assert len(rows) == (150 if coarsened else 50)
    assert "CSV.driver" in said


def test_a_start_for_a_folder_moves_only_the_logs_that_have_no_date(fleet, log, tmp_path):
    relative = candump(tmp_path / "relative.log", count_frames(range(10, 15), start_us=0))
    said = fleet.run("import", "acme", "van-one", log, relative, "--start", "2024-05-01T08:00:00Z")
    assert "keeps its own times" in said
    years = {(row["value"] < 10, row["time"].year) for row in fleet.rows()}
    assert years == {(True, 2023), (False, 2024)}


def table(path, header, cells):
    rows = (f"{T0 // 10**6 + n},{each}\n" for n, each in enumerate(cells))
    path.write_text(f"time,{header}\n" + "".join(rows))
    return path


def test_a_table_saved_again_with_other_capitals_or_headers_doubles_nothing(fleet, tmp_path):
    first = table(tmp_path / "first.csv", "load", range(40))
    lines = first.read_text().upper().splitlines(True)
    (again := tmp_path / "again.csv").write_text("".join(lines[:5] + lines[:1] + lines[5:]))
    fleet.run("import", "acme", "van-one", first, again)
    assert fleet.values("load") + fleet.values("LOAD") == list(range(40))


def test_each_vehicle_of_a_table_gets_its_rows_and_a_bad_one_stops_no_other(fleet, tmp_path):
    cells = ["a,0", "b/c,1", "d,2", ",3", "a,4", "d,5,6", "d,7"]
    path = table(tmp_path / "fleet.csv", "vehicle_id,load", cells)
    said = fleet.run("import", "acme", "--device-from-column", path, fails=True)
    assert "2 imported, 1 failed" in said
    assert "rows with no vehicle_id: 1" in said and "cells than the header: 1" in said
    assert [fleet.values("load", fleet.pseudonym(name)) for name in "ad"] == [[0, 4], [2, 7]]
    assert "imported before" in fleet.run("import", "acme", "d", path, "--where", "vehicle_id=d")


def test_a_vehicle_that_is_named_once_keeps_every_row(fleet, tmp_path):
    path = table(tmp_path / "car.csv", "device,load", ["a,0", ",1", ",2"])
    fleet.run("import", "acme", "--device-from-column", path)
    assert fleet.values("load") == [0, 1, 2]


def test_a_linked_folder_is_read_and_a_cards_own_files_are_not(fleet, tmp_path):
    for folder in ("card/System Volume Information", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "card/System Volume Information/WPSettings.dat").write_bytes(bytes(12))
    candump(tmp_path / "elsewhere/drive.log", count_frames(range(3)))
    (tmp_path / "card/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "card/loop").symlink_to(tmp_path / "card")
    assert fleet.run("import", "acme", "van-one", tmp_path / "card").count("drive.log") == 1
    assert fleet.values() == [0, 1, 2]


def test_a_row_dated_far_ahead_costs_only_itself(fleet, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("time,load\n2024-05-17T08:00:00Z,1\n2150-01-01T00:00:00Z,2\n")
    assert "after 2099 (1)" in fleet.run("import", "acme", "van-one", path)
    assert fleet.values("load") == [1]


def test_small_logs_have_their_own_counts_and_one_report_of_unknown_ids(fleet, card):
    with (card / "2.log").open("a") as log:
        log.write(f"({(T0 + 14_500_000) / 1e6:.6f}) can0 6AB#00\n")
    lines = fleet.run("import", "acme", "van-one", card).splitlines()
    assert [line.split(", ")[1:3] for line in lines[:4]] == [
        [f"{frames} frames read", "5 values stored"] for frames in (5, 5, 6, 5)
    ]
    assert lines[4] == "4 small logs above, in all: 21 frames read, 20 decoded (95.2%)"
    assert "can0 6AB (1)" in lines[5]


def test_a_small_log_that_cannot_be_decoded_stops_no_other(fleet, card, monkeypatch):
    read = Reading.read

    def failing(self, pieces, *rest):
        assert all(piece.first_us != T0 for piece in pieces)
        return read(self, pieces, *rest)

    monkeypatch.setattr(Reading, "read", failing)
    assert "3 imported, 1 failed" in fleet.run("import", "acme", "van-one", card, fails=True)
    assert fleet.values() == list(range(5, 20))


def test_a_failed_upload_fails_every_file_of_its_commit(fleet, card, monkeypatch):
    write = row_writer._write

    def failing_once(*arguments):
        monkeypatch.setattr(row_writer, "_write", write)
        raise OSError("no space left")

    monkeypatch.setattr(row_writer, "_write", failing_once)
    monkeypatch.setattr(row_writer, "_FILE_VALUES", 1)
    monkeypatch.setattr(row_writer, "_THREADS", 0)  # so that the next file comes upon the failure
    monkeypatch.setattr(pool, "_SMALL_FRAMES", 0)
    assert "0 imported, 4 failed" in fleet.run("import", "acme", "van-one", card, fails=True)
    assert "4 imported" in fleet.run("import", "acme", "van-one", card)
    assert fleet.values() == list(range(20))
