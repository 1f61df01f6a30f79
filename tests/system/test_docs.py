"""The manual is held to the code, so that it cannot drift."""

import re

import click
import pytest

import manual
from manual import commands, configuration, keys
from tests.parts import ROOT
from tests.system.pages import PAGES, README, blocks

PROGRAMS = {program.name: program for program in commands.PROGRAMS}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", manual.PAGES)
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == manual.PAGES[name](), "run `make docs`"


def test_no_meaning_outlives_its_key():
    known = {
        (owner.__name__, field.encode_name)
        for file in configuration.FILES
        for _, model, field in keys.fields(file)
        for owner in model.__mro__
    }
    written = {(model, key) for model, meanings in keys.MEANINGS.items() for key in meanings}
    assert {model for model, _ in written - known} == {"environment"}


def test_every_variable_that_the_source_names_is_in_the_reference():
    sources = "".join(path.read_text() for path in ROOT.glob("*/odolake_*/**/*.py"))
    read = r'(?:environ\b.{1,5}|envvar=|(?:VARIABLE|PASSPHRASE) = )"(ODOLAKE_\w+)"'
    assert {"ODOLAKE_HOME"} < set(re.findall(read, sources)) <= set(configuration.variables())


def test_the_readme_leads_to_every_page():
    assert not [page for page in ROOT.glob("docs/*.md") if page.name not in README.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist_with_their_options(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    script = "".join(blocks(page, "sh") + blocks(page, "")).replace("\\\n", " ")
    for line in re.findall(r"^(?:sudo )?(odolake[a-z-]* .*)", script, re.MULTILINE):
        name, *words = re.split(r"\s[|>&]", line)[0].split("  #")[0].split()
        command = PROGRAMS[name]
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        known = {flag for param in command.params for flag in param.opts + param.secondary_opts}
        used = {word.strip("[]") for word in words if re.match(r"\[?--?[a-z]", word)}
        assert used <= known, line
