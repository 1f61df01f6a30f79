"""The `odolake` program: thin commands over an importable API."""

import gc
import sys

from odolake_collector.tuning import tune_process
from odolake_wire.commands import program

main = program(
    "odolake",
    __name__,
    "Collects vehicle data into a pseudonymized Parquet lake, and answers questions from it.",
)


class _WithoutPandas:
    """pyarrow and DuckDB import pandas wherever it is installed. That would double the time of a
    short command, and nothing here uses it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("odolake's commands run without pandas", name=name)


def run() -> None:
    tune_process()
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        main()
    finally:
        gc.freeze()  # or Python searches them all once more, only to exit
