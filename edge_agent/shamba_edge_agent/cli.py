"""The `shamba-agent` command."""

import argparse
import logging
import signal
import sys
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from shamba_edge_agent import lean
from shamba_edge_agent.config import Config, load_config
from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.version import VERSION
from shamba_edge_agent.wire.health import Health


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parsed = _parser().parse_args(arguments)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    lean.import_paho()
    try:
        config = load_config(parsed.config)
        if parsed.command == "check":
            _check(config)
        else:
            _run(config, until_drained=parsed.until_drained)
    except AgentError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    # Left to find the terminal's width, argparse imports three compression libraries.
    layout = partial(argparse.HelpFormatter, width=100)
    parser = argparse.ArgumentParser(
        prog="shamba-agent",
        description="Read sensors, and keep the readings until they are stored.",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="sample and send until stopped", formatter_class=layout)
    run.add_argument(
        "--until-drained",
        action="store_true",
        help="send at once, and exit when the sources have ended and every batch has its receipt",
    )
    on_site = commands.add_parser(
        "check", help="show raw and decoded values, clock, disk and link", formatter_class=layout
    )
    for command in (run, on_site):
        command.add_argument("--config", type=Path, required=True, metavar="FILE")
    return parser


# Each command imports its own parts, after paho: a gateway has little memory to spare.
def _check(config: Config) -> None:
    from shamba_edge_agent.check import check

    check(config, show=partial(print, flush=True))


def _run(config: Config, *, until_drained: bool) -> None:
    from shamba_edge_agent.agent import Agent

    stop = threading.Event()

    def on_signal(*_: object) -> None:
        # From another thread, since this one may have been interrupted holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    health = Agent(config).run(stop, until_drained=until_drained)
    print(_summary(health))
    if until_drained and stop.is_set():
        raise AgentError("Stopped before all was sent. Nothing is lost: run it again to go on.")


def _summary(health: Health) -> str:
    accounts = health.devices.values()
    bad = sum(source.bad for source in health.sources.values())
    return (
        f"Readings so far: {sum(account.sampled for account in accounts):,} sampled, "
        f"{sum(account.delivered for account in accounts):,} delivered, "
        f"{sum(account.pending for account in accounts):,} pending, "
        f"{sum(account.lost for account in accounts):,} lost. Bad lines or polls: {bad:,}."
    )
