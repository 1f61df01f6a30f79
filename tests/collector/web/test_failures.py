import pytest

from odolake_collector.aggregate.tables import PASSAGES, TRIPS
from odolake_collector.lake.table import Table
from odolake_collector.storage import StorageError
from odolake_collector.web.tending import tend
from tests.collector.aggregate.lakes import Lake, at, drive
from tests.collector.web.site import Site


@pytest.fixture
def small(tmp_path):
    site = Site(Lake(tmp_path))
    site.lake.add(drive(at("05 08:00"), minutes=2))
    return site


@pytest.mark.parametrize(
    "path", ["signals", "pages/plot/vrac?message=CAR&signal=Speed&to=2024-03-05"]
)
@pytest.mark.parametrize("words", [None, "AWS Error NO_SUCH_KEY during GetObject operation"])
def test_a_file_swept_under_a_request_changes_no_answer(small, monkeypatch, path, words):
    token, open_file = small.token(), Table.open
    expected = small.json(path, token)
    (old,) = small.lake.signals.snapshot().files()

    def compact_and_sweep_first(table, file, **options):
        if file == old:
            merged = small.lake.upload(drive(at("05 08:00"), minutes=2))
            table.snapshot().commit(merged, [old], data_change=False)
            table.store.delete([old.path])
            if words:
                raise OSError(words)
        return open_file(table, file, **options)

    monkeypatch.setattr(Table, "open", compact_and_sweep_first)
    assert small.json(path, token) == expected
    assert old not in small.lake.signals.snapshot().files()


@pytest.mark.parametrize("damaged", [False, True])
def test_a_file_that_is_lost_or_damaged_is_told_of_only_in_the_log(small, caplog, damaged):
    store, (file,) = small.lake.signals.store, small.lake.signals.snapshot().files()
    store.put(file.path, b"no Parquet") if damaged else store.delete([file.path])
    response = small.get("signals", small.token())
    assert (response.status_code, response.headers["Cache-Control"]) == (503, "no-store")
    assert file.path not in response.text
    assert ("Parquet" if damaged else file.path) in caplog.text


def test_rows_leave_memory_though_a_table_cannot_be_read(small, monkeypatch):
    small.lake.run()
    lakes, passages = (
        small.client.app.state.site.lakes,
        small.home.table(small.lake.tenant, PASSAGES),
    )
    small.token("partner")
    passages.store.put(passages.snapshot().files()[0].path, b"no Parquet")
    small.json("pages/fleet", small.token())
    tend(small.home, lakes)
    assert lakes.cache.bytes

    def unreachable(table):
        raise StorageError("no answer")

    small.home.table(small.lake.tenant, TRIPS).snapshot().commit(transactions={"rewrite": 1})
    before = lakes.cache.bytes
    monkeypatch.setattr(Table, "find_snapshot", unreachable)
    tend(small.home, lakes)
    assert 0 < lakes.cache.bytes < before
