import threading

import pytest
from click.testing import CliRunner

from odolake_sim.cli import main
from odolake_sim.cli.ports import offer


def test_a_link_lasts_as_long_as_its_port_and_replaces_only_a_stale_one(tmp_path):
    link, port, seen = tmp_path / "obd", tmp_path / "pts/1", []
    link.symlink_to(tmp_path / "pts/0")

    class Stop:
        def wait(self):
            seen.append(link.readlink())

    offer(str(port), link, Stop())
    assert seen == [port] and not link.is_symlink()

    link.write_text("my own")
    with pytest.raises(FileExistsError):
        offer(str(port), link, threading.Event())
    assert link.read_text() == "my own"


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--vin", "short"], "17 letters"), (["--tcp", "0", "--link", "obd"], "for a pty")],
)
def test_an_adapter_that_cannot_be_is_refused(options, message):
    result = CliRunner().invoke(main, ["elm327", *options])
    assert result.exit_code == 2 and message in result.output
