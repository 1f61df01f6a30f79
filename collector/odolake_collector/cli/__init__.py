"""The `odolake` program: thin commands over an importable API."""

import sys

from odolake_wire.commands import program

main = program(
    "odolake",
    __name__,
    "Collects vehicle data into a pseudonymized Parquet lake, and answers questions from it.",
)


def run() -> None:
    # pyarrow and DuckDB import pandas wherever it is installed. That would double the time of a
    # short command, and nothing here uses it.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    main()
