"""The `shamba` command. A subcommand's module is imported only when that subcommand runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from shamba_featurestore.errors import ShambaError

# Each is the module of that name in `shamba_deploy.commands`.
COMMANDS = {
    "demo": "Run the whole system on a simulated fleet",
    "up": "Run the broker, intake, windows, scoring, API and console",
    "enroll": "Let a gateway, or a file of them, send readings",
    "revoke": "End a gateway's access",
    "fleet": "Show the state of devices and gateways, and account for their readings",
    "rejects": "List what intake set aside, and replay it once the cause is mended",
    "mosquitto": "Write Mosquitto's settings, passwords and access rules",
    "import": "Import readings, customers, assignments, loans, payments or labels",
    "book": "See how loans stand, review held payments, and reconcile",
    "labels": "Define default, and label customers from the book",
    "sql": "Query the home's views with DuckDB",
    "key": "Create, list and revoke keys for the API and the console",
    "audit": "Show who decided, exported or erased what",
    "simulate": "Fill a new home with the history of a simulated fleet",
    "snapshot": "Save, list, verify, rebuild and compare snapshots",
    "features": "List the features, and backfill your own",
    "profile": "Write an identity card of a snapshot or a device",
    "backup": "Save the whole home in one file",
    "restore": "Put a backup into an empty home",
    "erase": "Remove a person's data",
    "train": "Train a day model on the labels, evaluate it and register it",
    "compare": "Compare day models with each other and with payments alone",
    "models": "List, register, shadow, promote and roll back models",
    "score": "Bring every day and score up to date, without the service",
    "compact": "Merge the tables' small files now",
    "credit": "Applicant models, buckets, anomalies, fairness, exploration and backtests",
    "drift": "Say which features and scores have moved",
    "bridge": "Scaled out: carry batches into Kafka, and receipts back",
    "worker": "Scaled out: store batches from Kafka, and window them into days",
    "scorer": "Scaled out: keep the scores up to date",
    "api": "Scaled out: serve the API and the console",
}

_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    chosen = _parser().parse_args(argv)
    if chosen.home:
        os.environ["SHAMBA_HOME"] = chosen.home
    try:
        return _run(chosen.command, chosen.arguments)
    except ShambaError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:
        sys.stdout = None  # The reader has gone, as after `| head`; there is nobody to tell.
    except OSError as error:
        print(f"{error}. Put that right, then run the command again.", file=sys.stderr)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    return 1


def _parser() -> argparse.ArgumentParser:
    width = max(map(len, COMMANDS))
    listing = "\n".join(f"  {name:{width}}  {summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="shamba",
        description="Live credit-risk scores from solar pump telemetry.",
        epilog=f"commands:\n{listing}\n\nRun `shamba COMMAND --help` for a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--home", help="the folder of all state (SHAMBA_HOME, or ./shamba-data)")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"shamba {version('shamba')}")
        parser.exit()


def _run(name: str, arguments: list[str]) -> int:
    import typer

    from shamba_deploy.allocators import keep_freed_memory

    keep_freed_memory()
    # `import` is a keyword, so its module takes the usual underscore.
    module = "import_" if name == "import" else name
    app = importlib.import_module(f"shamba_deploy.commands.{module}").app
    try:
        typer.main.get_command(app).main(arguments, prog_name=f"shamba {name}")
    except SystemExit as finished:
        return int(finished.code or 0)
    return 0
