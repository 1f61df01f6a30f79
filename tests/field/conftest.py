import itertools

import pytest

from odolake_sim.nmea import serve_receiver, timed
from tests.agent.standin import FIX
from tests.field.installs import install, uv
from tests.field.machine import Machine, make_disk
from tests.parts import ROOT, free_port


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def base_install(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("base") / "venv", "--compile-bytecode", wheel)


@pytest.fixture(scope="session")
def gateway_disk(base_install, tmp_path_factory):
    beside = "--target", base_install.parent / "pytest", "--compile-bytecode"
    uv("pip", "install", "--python", base_install / "python", *beside, "pytest")
    return make_disk(base_install.parent, tmp_path_factory.mktemp("disk"))


@pytest.fixture(scope="module")
def machine(gateway_disk, tmp_path_factory):
    """A virtual gateway with the base install in /opt/odolake, and a receiver on /dev/ttyS1."""
    with (
        serve_receiver(timed(itertools.repeat(FIX))) as receiver,
        Machine(tmp_path_factory.mktemp("vm"), gateway_disk, free_port(), receiver) as machine,
    ):
        yield machine
