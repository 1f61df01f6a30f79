"""The manual's pages, their fenced blocks, and a shell that runs one."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.parts import BIN, ROOT, free_port, wait_until

README = ROOT / "README.md"
PAGES = [README, *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.md")])]
_PORTS = re.compile(r"\b(5000|8000|8883|8884)\b")


def blocks(page, language):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for tag, text in found if tag == language]


@dataclass
class Served:
    folder: Path
    output: str
    api: httpx.Client

    def get(self, path):
        return self.api.get(path).raise_for_status().json()


@contextlib.contextmanager
def served(script, tenant):
    """Runs a script that ends in `odolake serve`, as it is written but on free ports, and signs in
    with the link that it prints."""
    ports = {port: str(free_port()) for port in _PORTS.findall(script)}
    script = _PORTS.sub(lambda port: ports[port[0]], script)
    environment = {name: value for name, value in os.environ.items() if name != "ODOLAKE_HOME"}
    environment["PATH"] = f"{BIN}:{environment['PATH']}"
    with tempfile.TemporaryDirectory() as name:
        folder, log = Path(name), Path(name) / "output.txt"
        folder.chmod(0o755)  # for Mosquitto, which gives up root
        (folder / ".venv").symlink_to(BIN.parent)
        (folder / "odolake-home").mkdir()
        (folder / "odolake-home/odolake.toml").write_text(f"embedded_port = {free_port()}\n")
        with log.open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-ec", script],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )

        def link():
            assert shell.poll() is None, log.read_text()
            return re.search(rf"(http://\S+/)#token=(odl_{tenant}_\w+)\n", log.read_text())

        try:
            url, token = wait_until(link, "the dashboard's link", timeout_s=600).groups()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(
                base_url=f"{url}api/v1/{tenant}/", headers=headers, timeout=90
            ) as api:
                yield Served(folder, log.read_text(), api)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
