"""The `odolake-sim` program: thin commands over an importable API."""

from odolake_wire.commands import program

main = program("odolake-sim", __name__, "Simulated vehicles, adapters and receivers.")
