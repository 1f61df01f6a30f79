"""The `odolake` program: thin commands over an importable API."""

from odolake_wire.commands import program

main = program(
    "odolake",
    __name__,
    "Collects vehicle data into a pseudonymized Parquet lake, and answers questions from it.",
)
