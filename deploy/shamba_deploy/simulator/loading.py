"""Put a simulated fleet's history into a home, by the same doors as a real lender's."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.simulator.fleet import Fleet
from shamba_deploy.simulator.sensors import DECIMALS
from shamba_featurestore import ShambaError, Store, imports
from shamba_featurestore.book.customers import read_customers
from shamba_featurestore.readings import add_readings, readings_table
from shamba_stream.day_keeper import DayKeeper

Progress = Callable[[str, int, int], None]

_READINGS_A_COMMIT = 1_000_000


def load(store: Store, fleet: Fleet, progress: Progress = lambda *_: None) -> dict[str, int]:
    """Store all that has arrived by the end of the scenario's days, and count it.

    The days are up to date, and the home is marked as simulated, when this returns.
    """
    scenario = fleet.scenario
    _require_room(store, fleet)
    store.mark_simulated()
    book = {
        "customers": (imports.import_customers, fleet.customers()),
        "assignments": (imports.import_assignments, fleet.assignments()),
        "loans": (imports.import_loans, fleet.loans()),
        "payments": (imports.import_payments, fleet.payments()),
        "labels": (imports.import_labels, fleet.labels()),
    }
    for done, (import_rows, rows) in enumerate(book.values(), start=1):
        import_rows(store, rows)
        progress("Loan book", done, len(book))

    stored = 0
    waiting: list[pa.Table] = []
    for day, arrived in zip(range(1, scenario.days + 1), fleet.arrivals(), strict=False):
        waiting.append(arrived)
        if sum(map(len, waiting)) >= _READINGS_A_COMMIT or day == scenario.days:
            stored += add_readings(store, pa.concat_tables(waiting)).stored
            waiting = []
        progress("Readings", day, scenario.days)
    days = DayKeeper(store).refresh(lambda done, total: progress("Days", done, total))

    counts = {name: len(rows) for name, (_, rows) in book.items()}
    defaults = pc.sum(book["labels"][1]["label"]).as_py()
    return counts | {"defaults": defaults, "readings": stored, "days": days}


def _require_room(store: Store, fleet: Fleet) -> None:
    if readings_table(store).files() or len(read_customers(store)):
        raise ShambaError(
            f"{store.home} holds data already, which simulated farms must not mix with. "
            "Name a new home with --home."
        )
    if lacking := [name for name in DECIMALS if name not in store.settings.channels]:
        raise ShambaError(
            f"The simulator reports {', '.join(lacking)}, which this home's shamba.toml lacks. "
            "Name a new home with --home."
        )
    scenario = fleet.scenario
    if scenario.midnight(scenario.days) > store.now():
        raise ShambaError(
            f"{scenario.days} days from {scenario.start} end in the future. Start earlier."
        )
