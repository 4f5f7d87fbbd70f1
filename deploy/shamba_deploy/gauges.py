"""The state of a home as Prometheus gauges, read from logs and indexes and never from data."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import get_args

import pyarrow.compute as pc
import sqlalchemy as sa
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from shamba_featurestore import Store, days
from shamba_featurestore.fleet.tables import ACCOUNTS, CONTACTS, GATEWAYS, fleet_engine
from shamba_featurestore.scores import Status, with_status
from shamba_scoring import audit
from shamba_scoring.live.view import Live


def gauge(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    """Make a gauge of one value, or of one for each value of a label."""
    if not isinstance(values, Mapping):
        return GaugeMetricFamily(f"shamba_{name}", meaning, values)
    family = GaugeMetricFamily(f"shamba_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def home_gauges(live: Live) -> Iterator[Metric]:
    store = live.store
    yield from _tables(store)
    yield from _fleet(store)
    yield from _backup(store)
    if live.scores.is_loaded:
        rows = with_status(live.scores.table, store.today(), store.settings)
        counts = dict.fromkeys(get_args(Status), 0)
        counts |= {c["values"]: c["counts"] for c in pc.value_counts(rows["status"]).to_pylist()}
        yield gauge("scores", "Customers, by the status of their score.", counts, "status")
    if store.files.is_local:
        disk = shutil.disk_usage(store.home)
        yield gauge("disk_free_bytes", "Room left on the home's disk.", disk.free)
        yield gauge("disk_size_bytes", "The size of the home's disk.", disk.total)


def _tables(store: Store) -> Iterator[Metric]:
    files, sizes, rows, ages = Counter[str](), Counter[str](), Counter[str](), dict[str, float]()
    for table in store.tables():
        # The table of days is named after the settings, and a query should outlast those.
        name = "days" if table.spec.name.startswith(days.PREFIX) else table.spec.name
        held = table.files()
        files[name] += len(held)
        sizes[name] += sum(file.size for file in held)
        rows[name] += sum(file.rows for file in held)
        age_s = max(0, (store.now() - table.version()).total_seconds())
        ages[name] = min(age_s, ages.get(name, age_s))
    yield gauge("table_files", "Files in use.", files, "table")
    yield gauge("table_bytes", "The size of the files in use.", sizes, "table")
    yield gauge("table_rows", "Rows, with superseded ones.", rows, "table")
    yield gauge("table_age_seconds", "Time since the last append.", ages, "table")


def _fleet(store: Store) -> Iterator[Metric]:
    is_heard = CONTACTS.c.last_seen >= store.now() - timedelta(days=1)
    enrolled = GATEWAYS.outerjoin(CONTACTS, CONTACTS.c.gateway == GATEWAYS.c.gateway)
    contacts = sa.select(
        sa.func.count(), sa.func.count(CONTACTS.c.last_seen), sa.func.count().filter(is_heard)
    )
    with fleet_engine(store).connect() as connection:
        in_force = contacts.select_from(enrolled).where(GATEWAYS.c.revoked_at.is_(None))
        gateways, ever, heard = connection.execute(in_force).one()
        refusals, pending, lost = (
            int(connection.scalar(sa.select(sa.func.sum(column))) or 0)
            for column in (CONTACTS.c.refusals, ACCOUNTS.c.pending, ACCOUNTS.c.lost)
        )
    states = {"heard": heard, "silent": ever - heard, "never_seen": gateways - ever}
    yield gauge(
        "gateways",
        "Enrolled gateways. A silent one was last heard over a day ago.",
        states,
        "state",
    )
    yield gauge("gateway_refusals", "Logins and messages ever turned away before intake.", refusals)
    accounts = {"pending": pending, "lost": lost}
    yield gauge(
        "gateway_readings", "Readings not delivered, as agents last reported.", accounts, "state"
    )


def _backup(store: Store) -> Iterator[Metric]:
    entries = audit.ENTRIES.c
    query = sa.select(entries.at).where(entries.action == "export", entries.detail == "backup")
    with audit.engine(store).connect() as connection:
        taken_at = connection.scalar(query.order_by(entries.number.desc()).limit(1))
    age_s = (store.now() - taken_at).total_seconds() if taken_at else float("inf")
    yield gauge("backup_age_seconds", "Time since `shamba backup` last finished.", age_s)
