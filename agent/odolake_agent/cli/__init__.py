"""The `odolake-agent` program: thin commands over an importable API."""

from odolake_wire.commands import program

main = program(
    "odolake-agent",
    __name__,
    "Reads a vehicle's OBD-II, CAN and GNSS, and keeps the data until the lake has it.",
)
