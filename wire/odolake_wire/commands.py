"""What the three command-line programs share: a failure is one message, not a traceback."""

import importlib
import pkgutil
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
