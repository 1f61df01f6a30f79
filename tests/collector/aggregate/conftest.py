import pytest

from tests.collector.aggregate.lakes import Lake


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "home")
