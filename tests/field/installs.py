"""Clean installs of odolake, outside the checkout."""

import subprocess

from tests.parts import BIN


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, **options):
    return run(BIN / "uv", *arguments, **options)


def install(folder, *requirements):
    """With Debian's Python, so that it also runs in the virtual gateway. Gives its bin folder."""
    uv("venv", "--relocatable", "--python", "/usr/bin/python3", folder)
    uv("pip", "install", "--python", folder / "bin/python", *requirements, cwd=folder)
    return folder / "bin"
