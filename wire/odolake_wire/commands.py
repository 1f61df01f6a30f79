"""What the three command-line programs share: a failure is one message, not a traceback."""

import importlib
import pkgutil
import re
import signal
import threading
from itertools import pairwise
from typing import Any

import click

from odolake_wire.errors import OdolakeError

_EXTRAS = {
    **dict.fromkeys(
        [
            "amqtt",
            "boto3",
            "botocore",
            "deltalake",
            "duckdb",
            "fastapi",
            "fsspec",
            "h3",
            "isal",
            "plotly",
            "prometheus_client",
            "pyarrow",
            "pydantic",
            "tqdm",
            "uvicorn",
        ],
        "collector",
    ),
    **dict.fromkeys(("dask", "distributed"), "dask"),
}


class Program(click.Group):
    """Commands import their work inside their bodies, which keeps `--help` instant."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A script's unset variable must not turn `--device "$VAN"` into every device.
        for before, word in pairwise(["", *args]):
            if re.fullmatch(r"(--[a-z-]+=)?", word):
                what = word.rstrip("=") or (before if before.startswith("-") else "an argument")
                raise click.UsageError(f"{what} is empty; give it a value, or leave it out", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OdolakeError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            named = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(named) from error
        except ModuleNotFoundError as error:
            extra = _EXTRAS.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            raise click.ClickException(
                f"this command needs the `{extra}` extra; install odolake again with it:"
                f" pip install '.[{extra}]' in its checkout, or the same after its wheel's name"
            ) from error


def program(name: str, package: str, description: str) -> Program:
    """A program whose commands are the `COMMANDS` of each module in `package`."""
    group = Program(name, help=description, context_settings={"max_content_width": 100})
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        for command in getattr(importlib.import_module(f"{package}.{module.name}"), "COMMANDS", ()):
            group.add_command(command)
    return click.version_option(package_name="odolake")(group)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM and Ctrl-C set."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, because the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
