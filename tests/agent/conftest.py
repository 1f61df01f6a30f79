import pytest

from tests.agent.standin import StandIn


@pytest.fixture
def collector(mosquitto):
    """A stand-in that acknowledges, behind a real broker."""
    stand_in = StandIn(mosquitto.port)
    yield stand_in
    stand_in.close()
