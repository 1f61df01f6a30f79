"""`odolake-sim truck`."""

import click

_STEP_US = 20_000


def _faults(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[tuple[int, int], ...]:
    try:
        return tuple((int(spn), int(fmi)) for spn, fmi in (each.split(":") for each in given))
    except ValueError:
        raise click.BadParameter("write a fault as SPN:FMI, such as 100:1") from None


@click.command()
@click.option("--channel", default="vcan0", show_default=True, help="The bus to send on.")
@click.option("--interface", default="socketcan", show_default=True, help="Any of python-can's.")
@click.option("--speed", type=click.FloatRange(0, 250), default=80, show_default=True, help="km/h")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="SPN:FMI",
    callback=_faults,
    help="An active fault, such as 100:1.",
)
@click.option("--seconds", type=click.FloatRange(0, 1e9), help="Stop after this long.")
def truck(
    channel: str,
    interface: str,
    speed: float,
    faults: tuple[tuple[int, int], ...],
    seconds: float | None,
) -> None:
    """Play a J1939 truck at a steady speed on a CAN bus. Never use a real vehicle's bus."""
    import itertools
    import time
    from dataclasses import replace

    from odolake_agent.process import lean_imports

    with lean_imports():
        import can

    from odolake_sim.truck import TruckState, truck_frames
    from odolake_wire.errors import OdolakeError
    from odolake_wire.frames import ID_MASK

    state = TruckState(speed, 600 + 8 * speed, fuel_rate_lph=2.5 + 0.3 * speed, faults=faults)
    end_us = None if seconds is None else round(seconds * 1e6)
    try:
        with can.Bus(channel, interface, ignore_config=True) as bus:
            started = time.monotonic()
            for now_us in itertools.count(0, _STEP_US):
                if end_us is not None and now_us >= end_us:
                    return
                state = replace(state, odometer_km=250_000 + speed * now_us / 3.6e9)
                for frame in truck_frames(state, now_us, now_us + _STEP_US).rows():
                    time.sleep(max(0, started + frame.time_us / 1e6 - time.monotonic()))
                    bus.send(can.Message(arbitration_id=frame.can_id & ID_MASK, data=frame.data))
    except (can.CanError, OSError, NotImplementedError) as error:
        raise OdolakeError(
            f"cannot send on {channel} through {interface} ({error}); check that the bus exists"
            " and is up, or name another with --channel and --interface"
        ) from error


COMMANDS = [truck]
