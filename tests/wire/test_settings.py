import base64
import re

import pytest

from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import load_settings
from tests.parts import ROOT
from tests.wire.examples import KEY

GOOD = f"""
tenant = "acme"
device = "van-1"
shard = 5
key_id = 1
key = "{base64.b64encode(KEY).decode()}"
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "agent.toml").write_text(text, encoding)
    return load_settings(tmp_path / "agent.toml", AgentConfig)


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    assert load(tmp_path, GOOD.replace("\n", "\r\n"), "utf-8-sig") == load(tmp_path, GOOD)
    assert load(tmp_path, GOOD).key == KEY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "[spool]\nmax_md = 1", "`spool.max_md`; did you mean `max_mb`"),
        (GOOD + "[[can]]\nchannel = 'can0'\nzzz = 1", "use one of: channel, interface"),
        (GOOD + "[gnss]\nbaudrate = 1", "did you mean `baud`"),
        (GOOD + "[[can]]", r"`can\[0\].channel` is missing; add it"),
        (GOOD + "[[can]]\nchannel = 'can0'\n" * 2, "remove or rename one"),
        (GOOD + "[[can]]\nchannel = 'can0'\nbitrate = 500000", "ip link set can0 type can"),
        (GOOD + "[spool]\nmax_mb = 0", "`spool.max_mb`: Expected `float` > 0"),
        (GOOD + "[spool]\nmax_mb = inf", "`spool.max_mb`: Expected `float` <="),
        (GOOD + "[parked]\nshutdown_command = 'halt'", "shutdown_command`: Expected `array`"),
        (GOOD + "location = 'off'", "`location`.*use one of: coarse, exact, none"),
        (GOOD + "[broker]\nurl = 'mqtt://broker.invalid'", "needs TLS; use mqtts://"),
        (GOOD + "[broker]\nurl = 'broker.invalid'", "as mqtts://HOST:PORT"),
        (GOOD.replace("shard = 5", ""), "`shard` is missing"),
        (GOOD.replace('key = "AAEC', 'key = "'), "`key`.*length"),
        (GOOD + "[spool", "not valid TOML.*line|not valid TOML.*end"),
    ],
    ids=range(15),
)
def test_a_bad_file_names_itself_the_key_and_the_remedy(tmp_path, text, message):
    with pytest.raises(OdolakeError, match=message) as error:
        load(tmp_path, text)
    assert str(tmp_path / "agent.toml") in str(error.value)


def test_the_manual_s_examples_load(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/gateway.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert load(tmp_path, GOOD + example) != load(tmp_path, GOOD)
