from concurrent.futures import ThreadPoolExecutor

import pytest

from odolake_collector.storage import StorageError, open_store, overlapped


def test_objects_are_put_listed_and_deleted(storage_url):
    store = open_store(storage_url).child("top")
    assert (store.get("a/one"), store.entries(), store.folders()) == (None, [], [])
    for key in ("a/one", "a/b/two", "ab/three"):
        store.put(key, key.encode())
    assert [(e.key, e.size) for e in store.entries("a")] == [("a/b/two", 7), ("a/one", 5)]
    assert (store.folders(), store.child("a").get("one")) == (["a", "ab"], b"a/one")
    before = store.entries("ab")[0].tag
    store.put("ab/three", b"8 bytes!")
    assert store.entries("ab")[0].tag != before
    store.delete(["a/one", "a/b/two", "absent"])
    assert [entry.key for entry in store.entries()] == ["ab/three"]


def test_a_missing_bucket_names_the_remedy(bucket):
    with pytest.raises(StorageError, match=r"no bucket test-\w+-absent.*--make-buckets"):
        open_store(f"{bucket}-absent/lake").get("key")


def test_overlapped_work_keeps_its_order_and_runs_only_a_little_ahead():
    numbers = iter(range(100))
    results = overlapped(open_store("s3://any"), str, numbers, at_once=4)
    assert [next(results), next(results), next(numbers)] == ["0", "1", 6]
    assert list(results) == [str(n) for n in range(2, 100) if n != 6]


def test_racing_updates_lose_none(storage_url):
    store = open_store(storage_url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.update("tally", lambda now: (now or b"") + b"x"), range(20)))
    assert store.get("tally") == b"x" * 20
