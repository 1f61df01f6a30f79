"""`odolake-sim link`."""

import click


@click.command()
@click.argument("target", metavar="TARGET_PORT", type=click.IntRange(1, 65535))
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option(
    "--delay",
    type=click.FloatRange(0, 60),
    default=0,
    metavar="SECONDS",
    help="Hold each chunk for up to this long.",
)
@click.option(
    "--drop-after",
    type=click.IntRange(1),
    metavar="BYTES",
    help="Break each connection after about this much.",
)
@click.option("--seed", type=int, default=0, help="Other delays and breaks.")
def link(target: int, port: int, delay: float, drop_after: int | None, seed: int) -> None:
    """Be a bad link to a port on loopback, until SIGTERM. SIGUSR1 cuts it, or restores it."""
    import signal

    from odolake_sim.link import HOST, BadLink, Flaws

    awaited = {signal.SIGUSR1, signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    with BadLink(target, Flaws(delay, drop_after), seed, port) as bad:
        click.echo(f"{HOST}:{bad.port} leads to {HOST}:{target}")
        while signal.sigwait(awaited) == signal.SIGUSR1:
            (bad.restore if bad.is_cut else bad.cut)()
            click.echo("cut" if bad.is_cut else "restored")
    click.echo(", ".join(f"{name} {count:,}" for name, count in vars(bad.traffic).items()))


COMMANDS = [link]
