"""`--help` is instant because it imports nothing but click and the commands themselves."""

import subprocess
import sys

import pytest

SCRIPT = """
import importlib, sys
before = set(sys.modules)
program = importlib.import_module(sys.argv[1] + ".cli").main

def ask(command, words):
    program([*words, "--help"], standalone_mode=False)
    for name, inner in getattr(command, "commands", {}).items():
        ask(inner, [*words, name])

ask(program, [])
print(*set(sys.modules) - before, file=sys.stderr)
"""
SLOW_IN_THE_STANDARD_LIBRARY = {"asyncio", "http", "multiprocessing", "sqlite3", "ssl", "email"}


@pytest.mark.parametrize("package", ["odolake_collector", "odolake_agent", "odolake_sim"])
def test_help_imports_nothing_heavy(package):
    result = subprocess.run([sys.executable, "-c", SCRIPT, package], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") > 5
    imported = {name.partition(".")[0] for name in result.stderr.split()}
    light = sys.stdlib_module_names - SLOW_IN_THE_STANDARD_LIBRARY
    assert imported - light == {"click", "odolake_wire", package}
