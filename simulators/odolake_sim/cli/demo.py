"""`odolake-sim demo`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="odolake-demo",
    show_default=True,
    help="The demo's own home, which each run starts afresh.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another fleet, on other routes.")
def demo(folder: Path, seed: int) -> None:
    """Send a simulated fleet through a broker and a collector, and check what was stored.

    On the way the link is cut and the collector is killed. It exits 0 only if no value was lost
    or doubled, and the trips and faults are the true ones.
    """
    import os
    import shlex
    import shutil
    import signal
    import sys

    from odolake_collector import environment
    from odolake_sim.demo.run import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environment.disregard()
    run_demo(folder, seed, click.echo)

    beside = Path(sys.executable).with_name("odolake")
    on_path = not beside.exists() or shutil.which("odolake") == str(beside)
    nearby = os.path.relpath(beside) if beside.parent.parent.parent == Path.cwd() else str(beside)
    command = shlex.join(["odolake" if on_path else nearby, "serve"])
    click.echo("\nNothing was lost or doubled. To open the demo's data in the dashboard:")
    click.echo(f"ODOLAKE_HOME={shlex.quote(str(folder))} {command}")


COMMANDS = [demo]
