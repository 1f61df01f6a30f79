from concurrent.futures import ThreadPoolExecutor

from odolake_collector.storage import open_store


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


def test_racing_updates_lose_none(storage_url):
    store = open_store(storage_url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.update("tally", lambda now: (now or b"") + b"x"), range(20)))
    assert store.get("tally") == b"x" * 20
