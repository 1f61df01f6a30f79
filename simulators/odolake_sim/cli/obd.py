"""`odolake-sim ecu` and `odolake-sim elm327`."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from odolake_sim.cli.ports import link_option, offer
from odolake_sim.obd.faults import Fault
from odolake_wire.commands import stop_on_signals

if TYPE_CHECKING:
    from odolake_sim.obd.ecu import Ecu


def _codes(_context: click.Context, _option: click.Parameter, codes: tuple[str, ...]) -> Any:
    for code in codes:
        if not re.fullmatch("[PCBU][0-3][0-9A-F]{3}", code.upper()):
            raise click.BadParameter(f"{code} is not a trouble code; write one such as P0171")
    return tuple(code.upper() for code in codes)


def _vin(_context: click.Context, _option: click.Parameter, vin: str | None) -> str | None:
    if vin is not None and not re.fullmatch("[0-9A-Za-z]{17}", vin):
        raise click.BadParameter("a VIN is 17 letters and digits")
    return vin


def _vehicle_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--code", "codes", multiple=True, callback=_codes, help="A stored code, such as P0171."
        ),
        click.option("--vin", callback=_vin, help="The VIN that it gives."),
        click.option("--gearbox", is_flag=True, help="Add a second ECU."),
        click.option(
            "--park-after",
            "park_after_s",
            type=click.FloatRange(0),
            metavar="SECONDS",
            help="Switch the vehicle off after this long.",
        ),
        click.option(
            "--ecu-delay",
            "delay_ms",
            type=click.FloatRange(0),
            default=10,
            show_default=True,
            metavar="MS",
            help="How long an ECU takes to answer.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _ecus(
    codes: tuple[str, ...], vin: str | None, gearbox: bool, park_after_s: float | None
) -> "list[Ecu]":
    from odolake_sim.obd import ecu
    from odolake_sim.obd.errand import errand

    state = errand(codes, math.inf if park_after_s is None else park_after_s)
    return [ecu.Ecu(state, vin=vin or ecu.VIN), *([ecu.gearbox(state)] if gearbox else [])]


@click.command("ecu")
@click.option("--channel", default="vcan0", show_default=True, help="The CAN bus to answer on.")
@click.option("--interface", default="socketcan", show_default=True, help="python-can's name.")
@click.option("--extended", is_flag=True, help="Use 29-bit ids.")
@_vehicle_options
def ecu_command(
    channel: str, interface: str, extended: bool, delay_ms: float, **vehicle: Any
) -> None:
    """Answer OBD-II requests on a CAN bus as a car does, until Ctrl-C."""
    from odolake_agent.process import lean_imports

    with lean_imports():
        import can

    from odolake_sim.obd.can_ecu import serve_can

    stop = stop_on_signals()
    try:
        bus = can.Bus(channel, interface, ignore_config=True)
    except (OSError, can.CanError) as error:
        raise click.ClickException(
            f"cannot open {channel} ({error}); make a virtual bus with"
            f" `ip link add {channel} up type vcan`"
        ) from error
    with bus, serve_can(bus, _ecus(**vehicle), extended, delay_ms / 1000):
        click.echo(channel)
        stop.wait()


@click.command("elm327")
@click.option(
    "--tcp",
    "tcp_port",
    type=click.IntRange(0, 65_535),
    metavar="PORT",
    help="Listen on 127.0.0.1 like a Wi-Fi adapter, in place of a pty. 0 picks a port.",
)
@click.option("--baud", type=click.IntRange(1), default=38_400, show_default=True)
@click.option(
    "--protocol",
    type=click.IntRange(1, 9),
    default=6,
    show_default=True,
    help="The vehicle's: 1 and 2 are J1850, 3 to 5 K-line, 6 to 9 CAN.",
)
@click.option(
    "--fault",
    "faults",
    type=click.Choice([fault.value for fault in Fault]),
    multiple=True,
    help="Behave as a clone with this fault.",
)
@link_option
@_vehicle_options
def elm327_command(
    tcp_port: int | None,
    baud: int,
    protocol: int,
    faults: tuple[str, ...],
    link: Path | None,
    delay_ms: float,
    **vehicle: Any,
) -> None:
    """Be an ELM327 plugged into a car, until Ctrl-C. Prints the port to open."""
    from odolake_sim.obd.elm import Elm327
    from odolake_sim.obd.elm_bus import VehicleBus
    from odolake_sim.obd.errand import wheel_frames
    from odolake_sim.obd.serve import serve_pty, serve_tcp

    if link and tcp_port is not None:
        raise click.UsageError("--link is for a pty; leave out either it or --tcp")
    stop = stop_on_signals()
    ecus = _ecus(**vehicle)
    bus = VehicleBus(ecus, protocol, delay_ms / 1000, transmissions=None)
    bus.traffic = lambda time_s: wheel_frames(ecus[0].state(time_s))
    elm = Elm327(bus, baud, [Fault(fault) for fault in faults])
    with serve_pty(elm) if tcp_port is None else serve_tcp(elm, tcp_port) as port:
        offer(port, link, stop)


COMMANDS = [ecu_command, elm327_command]
