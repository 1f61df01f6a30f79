import pytest

from tests.collector.web.site import busy_site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Tests may add tokens to it, and nothing else."""
    return busy_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def admin(site):
    return site.token()
