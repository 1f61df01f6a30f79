import json
import subprocess

import pytest

from tests.parts import BIN


@pytest.fixture
def odolake(tmp_path, monkeypatch):
    """Runs the installed `odolake` on a home of the test's own, and returns its output."""
    monkeypatch.setenv("ODOLAKE_HOME", str(tmp_path / "home"))

    def run(*arguments):
        command = [BIN / "odolake", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    run.sql = lambda tenant, query: json.loads(run("sql", tenant, query, "--format", "json"))
    return run
