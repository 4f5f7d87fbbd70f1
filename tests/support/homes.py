"""Homes, clocks and readings for tests."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from shamba_featurestore import Store


@dataclass
class TestClock:
    """Stands still until a test moves it."""

    __test__ = False

    now: datetime = datetime(2026, 6, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **delta):
        self.now += timedelta(**delta)


def make_store(home, settings="", clock=None):
    """Open a home with the given text as its shamba.toml."""
    home.mkdir(parents=True, exist_ok=True)
    if settings:
        (home / "shamba.toml").write_text(settings)
    return Store(home, clock=clock)


def steady(device, start, count, every_minutes=15, **channels):
    """Make evenly spaced readings. A channel is one value for all of them, or a list."""
    start = datetime.fromisoformat(start) if isinstance(start, str) else start
    times = [start.astimezone(UTC) + timedelta(minutes=every_minutes * i) for i in range(count)]
    columns = {name: v if isinstance(v, list) else [v] * count for name, v in channels.items()}
    return pa.table({"device": [device] * count, "t": times, **columns})
