from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from odolake_collector.importers.exports import export
from tests.collector.exports.reading import read, refusal, us

MOMENT = us("2024-05-17T14:30:05Z")
SECOND = 1_000_000


def table(*times, header="time"):
    return f"{header};x\n" + "".join(f"{time};1\n" for time in times)


@pytest.mark.parametrize(
    "time",
    [
        "2024-05-17T14:30:05Z",
        "2024-05-17 20:00:05.000000000+05:30",
        "2024-05-17T10:30:05-0400",
        "2024/05/17 16:30:05 CEST",
        "17/05/2024 14:30:05 UTC",
        "5/17/24 2:30:05\u202fPM GMT",
        "17.05.2024 16:30:05,0 +02",
        "17-mai-2024 14:30:05 UTC",
        "Fri, 17 May 2024 14:30:05 GMT",
        "May 17, 2024 7:30:05 AM PDT",
        "Fri May 17 16:30:05 GMT+02:00 2024",
        "20240517T143005Z",
        "1715956205",
        "1715956205,0",
        "1715956205000",
        "1715956205000000",
        "1715956205000000000",
    ],
)
def test_a_time_that_dates_itself_needs_and_heeds_no_option(tmp_path, time):
    assert read(tmp_path, table(time)).times("x") == [MOMENT]
    assert read(tmp_path, table(time), zone="Asia/Tokyo", start_us=1).times("x") == [MOMENT]


@pytest.mark.parametrize(
    ("text", "option", "options"),
    [
        (table("2024-05-17 16:30:05"), "--timezone", {"zone": "Europe/Berlin"}),
        (table("20240517163005"), "--timezone", {"zone": "Europe/Berlin"}),
        (table("2024-05-17 20:00:05 IST"), "--timezone", {"zone": "Asia/Kolkata"}),
        (table("2024-05-17 22:30:05 CST"), "--timezone", {"zone": "Asia/Shanghai"}),
        (table("2024-05-17;16:30:05", header="Date;Time"), "--timezone", {"zone": "Europe/Oslo"}),
        (table("12.5", "13"), "--start", {"start_us": MOMENT}),
        (table("1500000000", header="time_us"), "--start", {"start_us": MOMENT}),
        (table("14:30:05"), "--start", {"start_us": MOMENT}),
        (table("1970-01-01T00:00:09Z"), "--start", {"start_us": MOMENT}),
        (table("1715956205", header="when"), "--time-column", {"time_column": "WHEN"}),
        (
            table("45429.604224537", "45429.604236111"),
            "--time-column 'time[s]' or 'time[days]'",
            {"time_column": "time[days]", "zone": "UTC"},
        ),
    ],
)
def test_an_ambiguous_time_names_the_option_that_settles_it(tmp_path, text, option, options):
    assert option in refusal(tmp_path, text)
    assert read(tmp_path, text, **options).times("x")[0] == MOMENT


def test_day_or_month_first(tmp_path, monkeypatch):
    text = table("05/06/2024 10:00:00Z")
    assert "--day-first or --month-first" in refusal(tmp_path, text)
    assert read(tmp_path, text, day_first=True).times("x") == [us("2024-06-05T10:00Z")]
    assert read(tmp_path, text, day_first=False).times("x") == [us("2024-05-06T10:00Z")]
    monkeypatch.setattr(export, "BLOCK_BYTES", 10)
    assert read(tmp_path, text + "13/06/2024 10:00:00Z;1\n").times("x")[0] == us(
        "2024-06-05T10:00Z"
    )


def test_whole_counts_may_be_milliseconds(tmp_path):
    text = table(0, 100, 200)
    assert "'time[ms]'" in refusal(tmp_path, text, start_us=MOMENT)
    times = read(tmp_path, text, start_us=MOMENT, time_column="time[ms]").times("x")
    assert times == [MOMENT, MOMENT + 100_000, MOMENT + 200_000]


def test_a_count_that_starts_again_is_not_laid_over_itself(tmp_path):
    text = table(0, 30, 60, 0, 30, header="time_s")
    assert "starts counting again" in refusal(tmp_path, text, start_us=MOMENT)


def test_times_of_day_pass_midnight(tmp_path):
    text, name = table("23:59:59.5", "00:00:00.5"), "2024-05-17 23-59-58.csv"
    times = read(tmp_path, text, zone="UTC", name=name).times("x")
    assert times == [us("2024-05-17T23:59:59.5Z"), us("2024-05-18T00:00:00.5Z")]


def test_an_absolute_column_is_preferred_and_any_name_will_do(tmp_path):
    assert read(tmp_path, table("0;1715956205", header="time;unix")).times("x") == [MOMENT]
    assert read(tmp_path, table("2024-05-17T14:30:05Z", header="Zeit")).times("x") == [MOMENT]
    assert read(tmp_path, table("2024-05-17 14:30:05", header="Time (UTC)")).times("x") == [MOMENT]


@pytest.mark.parametrize(
    "times",
    [
        ("0", "1715956205"),
        ("1970-01-01T00:00:09Z", "2024-05-17T14:30:05Z"),
        ("0000-01-01 00:00:00", "2024-05-17T14:30:05Z"),
        ("2024-02-30T10:00:00Z", "2024-05-17T14:30:05Z"),
        ("2024-05-17T25:00:00Z", "2024-05-17T14:30:05Z"),
    ],
)
def test_an_impossible_time_is_counted_and_never_stored(tmp_path, times):
    result = read(tmp_path, table(*times))
    assert (result.times("x"), result.export.skipped.total()) == ([MOMENT], 1)


def test_seconds_that_a_spreadsheet_dropped_are_missed(tmp_path):
    assert "no seconds" in refusal(tmp_path, table(*["5/17/2024 14:30"] * 5), zone="UTC")


def test_the_repeated_hour_alone_is_refused_with_a_remedy_that_works(tmp_path):
    text = table("2024-10-27 02:30:00")
    assert "--timezone Etc/GMT-2 if" in refusal(tmp_path, text, zone="Europe/Berlin")
    assert read(tmp_path, text, zone="Etc/GMT-2").times("x") == [us("2024-10-27T00:30Z")]


@pytest.mark.parametrize(("first", "minutes"), [(-10, 140), (50, 20), (-5, 20), (110, 20)])
def test_a_drive_that_shows_its_side_of_the_repeated_hour(tmp_path, first, minutes):
    start = datetime(2024, 10, 27, tzinfo=UTC)
    moments = [start + timedelta(minutes=first + n) for n in range(minutes)]
    shown = [f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%F %T}" for moment in moments]
    times = read(tmp_path, table(*shown), zone="Europe/Berlin").times("x")
    assert times == [int(moment.timestamp()) * SECOND for moment in moments]


def test_the_skipped_hour_shows_a_wrong_zone(tmp_path):
    assert "skips" in refusal(tmp_path, table("2024-03-31 02:30:00"), zone="Europe/Berlin")
