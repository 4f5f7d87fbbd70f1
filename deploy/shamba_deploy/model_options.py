"""What `shamba train`, `compare` and `models` share: options, progress and the printed card."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from shamba_deploy.terminal import note, print_rows, progress
from shamba_featurestore.report.page import show
from shamba_models.day_models.choices import DAY_MODELS

Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Decides the folds and every fit.")]
Folds = Annotated[
    int | None,
    typer.Option(min=3, max=10, help="Folds by customer: 5, or 3 if quick or a series estimator."),
]
Quick = Annotated[bool, typer.Option("--quick", help="Smaller models on fewer days.")]
SnapshotName = Annotated[
    str | None,
    typer.Option("--snapshot", metavar="NAME", help="A saved snapshot, not the home as it is now."),
]

MODELS_HELP = (
    "\b\nModels:\n"
    + "\n".join(f"  {name:17} {description}" for name, description in DAY_MODELS.items())
    + "\n\nNAME:14 reads sequences of 14 days. A+B blends, or keeps the one that is clearly better."
)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """Show each stage of a run: as bars on a terminal, and as one line each in a log."""
    with progress() as bars:
        tasks = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
                if bars.disable:
                    note(f"{stage}...")
            bars.update(tasks[stage], completed=done, total=total, visible=done < total)

        yield report


def print_tables(tables: Mapping[str, Sequence[Mapping[str, object]]]) -> None:
    """Print each table that has rows under its title."""
    for title, rows in tables.items():
        if rows:
            print(f"\n{title}")
            print_rows([{name: show(value) for name, value in row.items()} for row in rows])


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")
