"""`odolake-agent scan`."""

import click


@click.command()
@click.option(
    "--port",
    default="auto",
    show_default=True,
    metavar="URL",
    help="A serial device, socket://HOST:PORT for a Wi-Fi adapter, or a CAN interface.",
)
@click.option("--baud", type=click.IntRange(1), help="The adapter's rate; found if not given.")
@click.option(
    "--protocol", type=click.IntRange(1, 9), help="As an ELM327 numbers it; found if not given."
)
@click.option("--interface", metavar="NAME", help="python-can's, if --port is not SocketCAN.")
@click.option("--json", "as_json", is_flag=True, help="Print one object; with --watch, one a line.")
@click.option("--watch", is_flag=True, help="Keep it on screen until Ctrl-C.")
def scan(
    port: str,
    baud: int | None,
    protocol: int | None,
    interface: str | None,
    as_json: bool,
    watch: bool,
) -> None:
    """Show a vehicle's VIN, trouble codes, readiness and live values. It only reads."""
    import threading
    import time
    from contextlib import closing

    import msgspec

    from odolake_agent.obd.clock import RealClock
    from odolake_agent.obd.ports import open_link
    from odolake_agent.obd.report import report
    from odolake_agent.obd.scan import scans
    from odolake_wire.obd_config import Obd

    clock = RealClock(lambda: time.monotonic_ns() // 1000, threading.Event())
    settings = Obd(port=port, baud=baud, protocol=protocol, interface=interface)
    with closing(open_link(settings, clock)) as link:
        try:
            for found in scans(link, clock):
                if watch and not as_json:
                    click.clear()
                click.echo(msgspec.json.encode(found).decode() if as_json else report(found))
                if not watch:
                    break
        except KeyboardInterrupt:
            if not watch:
                raise


COMMANDS = [scan]
