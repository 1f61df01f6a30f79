import gzip
import hashlib
import io
import subprocess
import sys
import zipfile

import pytest

from odolake_dbc.logs import NotCanLogError, content_id, open_log
from odolake_dbc.logs.times import parse_time
from odolake_wire.errors import OdolakeError
from tests.dbc.logs.reading import HOUR_US, START_US, read, saved


def stamped(folder, *stamps):
    return saved(folder, "".join(f" ({stamp})  can0  123   [0]\n" for stamp in stamps))


def times(path, **options):
    return [row.time_us for row in read(path, 40, **options)[0]]


def test_relative_times_need_a_start(tmp_path):
    path = stamped(tmp_path, "166.0", "167.5")
    with pytest.raises(OdolakeError, match="--start"):
        open_log(path, zone="UTC")
    with pytest.raises(OdolakeError, match="between 1990"):
        open_log(path, start_us=0)
    assert times(path, start_us=START_US) == [START_US, START_US + 1_500_000]
    assert times(path, keep_relative=True) == [166_000_000, 167_500_000]
    assert "--start" in open_log(path, keep_relative=True).time_note
    assert open_log(path, START_US, keep_relative=True).time_note is None


def test_a_start_overrides_a_wrong_clock(tmp_path):
    path = stamped(tmp_path, "1600000000.0", "1600000001.0")
    assert times(path, start_us=START_US) == [START_US, START_US + 10**6]


def test_a_clock_that_is_set_or_lost_within_the_file(tmp_path):
    learned = stamped(tmp_path, "12.0", "1715932805.0")
    assert times(learned, start_us=START_US) == [START_US, START_US + 5 * 10**6]
    with pytest.raises(OdolakeError, match="jumps to 12"):
        times(stamped(tmp_path, "1715932805.0", "12.0"))


def test_local_times_need_a_zone(tmp_path):
    path = stamped(tmp_path, "2024-05-17 10:00:00.000001")
    with pytest.raises(OdolakeError, match="--timezone"):
        open_log(path)
    assert times(path, zone="Europe/Berlin") == [START_US + 1]
    assert times(path, keep_relative=True) == [START_US + 2 * HOUR_US + 1]


def test_a_drive_through_the_repeated_hour(tmp_path):
    walls = [f"0{hour}:{minute:02}" for hour in (1, 2, 2, 3) for minute in range(0, 60, 4)]
    path = stamped(tmp_path, *(f"2024-10-27 {wall}:00.0" for wall in walls))
    expected = [parse_time("2024-10-26T23:00Z") + step * HOUR_US // 15 for step in range(60)]
    assert times(path, zone="Europe/Berlin") == expected
    assert [row.time_us for row in read(path, zone="Europe/Berlin")[0]] == expected
    with pytest.raises(OdolakeError, match=r"were changing.*--start"):
        open_log(stamped(tmp_path, "2024-10-27 02:20:00.0"), zone="Europe/Berlin")
    for first in (20, 35):  # 02:20, before the clocks go back and after
        path = stamped(tmp_path, *(f"2024-10-27 {wall}:00.0" for wall in walls[first:]))
        assert times(path, zone="Europe/Berlin", start_us=expected[first]) == expected[first:]


def test_a_log_that_wakes_in_the_repeated_hour_is_not_guessed(tmp_path):
    path = stamped(tmp_path, "2024-10-26 22:00:00.0", "2024-10-27 02:20:00.0")
    with pytest.raises(OdolakeError, match="daylight saving repeats"):
        times(path, zone="Europe/Berlin")


def test_two_recordings_in_one_file_are_not_laid_over_each_other(tmp_path):
    path = stamped(tmp_path, "5.0", "4.98", *(f"{n}00.0" for n in range(1, 9)), "3.0")
    with pytest.raises(OdolakeError, match=r"starts again at 3\.0"):
        times(path, start_us=START_US)


def test_parse_time():
    assert parse_time("2024-05-17T08:00:00Z", "Asia/Tokyo") == START_US
    assert parse_time("2024-05-17 10:00:00.000001+02:00") == START_US + 1
    assert parse_time("2024-05-17T03:00", "America/Chicago") == START_US
    for text, zone, message in [
        ("2024-05-17T08:00", None, "--timezone"),
        ("17/05/2024", "UTC", "ISO 8601"),
        ("2024-05-17T08:00", "CEST", "not a time zone"),
        ("2024-03-31T02:30", "Europe/Berlin", "clocks"),
    ]:
        with pytest.raises(OdolakeError, match=message):
            parse_time(text, zone)


def test_chunks_are_bounded_and_progress_rises(tmp_path):
    log = open_log(saved(tmp_path, "(1715932800.000000) can0 123#11\n" * 700_000))
    seen = [(len(chunk), log.progress()) for chunk in log.chunks()]
    assert sum(count for count, _ in seen) == 700_000
    assert max(count for count, _ in seen) < 400_000
    assert 0 < seen[0][1] < seen[-1][1] == 1


def test_content_id_sees_through_gzip(tmp_path):
    plain, packed = saved(tmp_path, b"abc"), saved(tmp_path, gzip.compress(b"abc"), "packed")
    assert content_id(plain) == content_id(packed) == hashlib.sha256(b"abc").digest()[:16]
    with pytest.raises(OdolakeError, match="damaged gzip"):
        content_id(saved(tmp_path, gzip.compress(b"abc")[:-8] + bytes(8)))
    with pytest.raises(OdolakeError, match="cannot be read"):
        content_id(tmp_path / "absent")


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "\n(1715932800.000000) can0 123#11\n")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "called"),
    [
        ("a", zipped("drive.log"), "zip archive"),
        ("a", zipped("xl/workbook.xml"), "spreadsheet"),
        ("a.log", b"***BUSMASTER Ver 3.2.2***\n", "BusMaster"),
        ("a.txt", b"1.5 R11 123 00\n", "CRTD"),
        ("a.trc", b"@ TEXT @ 2 @\r", "not PEAK's"),
        ("a.mdf", b"MDF     3.30    ", "MDF 2 or 3"),
        ("a.MFE", bytes(range(256)), "encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, called):
    with pytest.raises(OdolakeError, match=called) as refusal:
        open_log(saved(tmp_path, content, name))
    assert not isinstance(refusal.value, NotCanLogError)


@pytest.mark.parametrize(
    "content", [b"", b"time,speed\n1,2\n", b"$GPRMC,1,A*00\n", bytes(99_999)], ids=len
)
def test_what_is_no_can_log(tmp_path, content):
    with pytest.raises(NotCanLogError):
        open_log(saved(tmp_path, content))


def test_public_files_of_other_kinds(recordings):
    for name, called in (
        ("BusMasterLog.log", "BusMaster"),
        ("CRTD_Log.txt", "CRTD"),
        ("CarBusAnalyzer.trc", "PEAK"),
    ):
        with pytest.raises(OdolakeError, match=f"is a .*{called}"):
            open_log(recordings / "can/savvycan" / name)
    for folder in ("apps", "gps", "canedge"):
        for path in filter(lambda each: each.is_file(), (recordings / folder).rglob("*")):
            with pytest.raises(NotCanLogError):
                open_log(path)


def test_the_fast_readers_and_the_dbc_loader_import_no_other_tool():
    code = "import sys, odolake_dbc.logs, odolake_dbc.load; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"can", "cantools", "asammdf", "pandas", "pyarrow"}.intersection(modules)
