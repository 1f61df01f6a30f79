import pytest

from odolake_collector.ingest import inbox
from tests.collector.harness import Fleet


@pytest.fixture(autouse=True)
def _no_linger(monkeypatch):
    monkeypatch.setattr(inbox, "LINGER_S", 0.02)


@pytest.fixture
def fleet(tmp_path):
    return Fleet.at(tmp_path)


@pytest.fixture
def any_fleet(tmp_path, storage_url):
    """On a folder, and on an S3 server."""
    return Fleet.at(tmp_path, storage_url)
