"""The manual is run, so that it cannot drift."""

import os
import re
import subprocess

import click
import pytest

from tests.parts import BIN, ROOT
from tests.system import reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {p.name: p for p in (reference.collector, reference.agent, reference.simulator)}


def test_the_readmes_first_steps_give_trips(tmp_path):
    script = re.search(r"executed by.*?```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    (tmp_path / ".venv").symlink_to(BIN.parent)
    (tmp_path / "simulators").symlink_to(ROOT / "simulators")
    environment = {name: value for name, value in os.environ.items() if name != "ODOLAKE_HOME"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"distance_km.*\d{4}-\d\d-\d\d", result.stdout, re.DOTALL)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference.reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist_with_their_options(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    for line in re.findall(r"^(?:sudo )?(odolake[a-z-]* .*)", blocks, re.MULTILINE):
        name, *words = re.split(r"\s[|>&]", line)[0].split("  #")[0].split()
        command = PROGRAMS[name]
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        known = {flag for param in command.params for flag in param.opts + param.secondary_opts}
        used = {word.strip("[]") for word in words if re.match(r"\[?--?[a-z]", word)}
        assert used <= known, line
