"""Commands, routes and Python calls on a small simulated home and on one ten times larger.

A third home gets its year a few hours at a time, with windows, scores and upkeep keeping pace as in
a running service. It is set beside a fourth that got the same year in one go. Commands run in this
process, so Python's start-up is left out.
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from datetime import timedelta
from functools import partial
from pathlib import Path

import httpx
import pandas as pd
import pyarrow.compute as pc

from benchmarks.big_home import clock_settings, new_key
from shamba_deploy import cli
from shamba_deploy.simulator import Fleet, Scenario
from shamba_deploy.simulator.loading import load
from shamba_featurestore import Store, imports, upkeep
from shamba_featurestore.readings import add_readings
from shamba_featurestore.snapshots import take
from shamba_scoring.scorer import Scorer
from shamba_stream.day_keeper import DayKeeper
from tests.support.homes import TestClock, make_store
from tests.support.models import simple_model
from tests.support.service import Service

_COMMITS_A_DAY = 4
# A job may grow with the home, and a little more by noise. Times under the floor are all noise.
_MOST_GROWTH, _MOST_AFTER_TRICKLE, _FLOOR_MS = 12, 3, 50

COMMANDS = [
    ["sql", "select count(*) from readings"],
    ["sql", "select avg(pumped_l) from device_days"],
    ["sql", "select * from readings where device = '{device}'"],
    *map(
        str.split,
        [
            *("fleet", "rejects list", "book standing", "book held", "book reconcile"),
            *("labels list", "features list", "audit", "enroll gw-1 --device *", "revoke gw-1"),
            *("import readings one.csv", "import payments paid.csv", "score"),
            *("snapshot create now", "snapshot verify now", "snapshot rebuild now"),
            *("snapshot diff now now", "snapshot delete now", "profile --device {device}"),
            *("profile", "drift", "train --quick --promote", "score", "models list"),
            *("models rollback", "backup all.zip", "restore all.zip --home restored"),
            *("labels make --threshold 10 --horizon 20", "compact", "erase {customer} --yes"),
        ],
    ),
]
ROUTES = [
    *(
        f"/customers/{{customer}}/{subject}"
        for subject in ("score", "history", "change", "profile", "activity", "advice", "features")
    ),
    *("/devices/{device}/today", "/customers?q={customer}", "/watchlist", "/portfolio"),
    *("/customers.csv", "/devices", "/gateways", "/models", "/decisions", "/audit", "/snapshot"),
]


def in_one_go(home: Path, fleet: Fleet) -> Path:
    store = make_store(home, clock=TestClock(fleet.scenario.midnight(fleet.scenario.days)))
    load(store, fleet)
    simple_model(store)
    Scorer(store).refresh()
    return home


def by_trickle(home: Path, fleet: Fleet) -> Path:
    clock = TestClock(fleet.scenario.midnight(0))
    store = make_store(home, clock=clock)
    for name in ("customers", "assignments", "loans", "labels"):
        getattr(imports, f"import_{name}")(store, getattr(fleet, name)())
    simple_model(store)
    keeper, scorer, payments = DayKeeper(store), Scorer(store), fleet.payments()
    for _, arrived in zip(range(fleet.scenario.days), fleet.arrivals(), strict=False):
        for _ in range(_COMMITS_A_DAY):
            clock.advance(days=1 / _COMMITS_A_DAY)
            has_come = pc.field("known_at") < clock.now
            add_readings(store, arrived.filter(has_come))
            arrived = arrived.filter(~has_come)
        is_paid = pc.field("paid_at") < clock.now
        if len(paid := payments.filter(is_paid)):
            imports.import_payments(store, paid)
        payments = payments.filter(~is_paid)
        keeper.refresh()
        scorer.refresh()
        upkeep.tidy(store)
    for table in store.tables():
        table.sweep()
    return home


def jobs(home: Path, fleet: Fleet) -> Iterator[tuple[str, Callable[[], object]]]:
    now = fleet.scenario.midnight(fleet.scenario.days) + timedelta(hours=12)
    make_store(home, clock_settings(now))
    ids = fleet.assignments().slice(1, 1).to_pylist()[0]
    headers = {"Authorization": f"Bearer {new_key(home)}"}
    with (
        Service(home) as service,
        httpx.Client(headers=headers, timeout=600, trust_env=False) as api,
    ):
        for route in ROUTES:
            url = f"{service.url}/v1{route.format(**ids)}"
            yield f"GET {route}", lambda url=url: api.get(url).raise_for_status()

    everyone = fleet.assignments().to_pandas().assign(as_of=now - timedelta(days=3))
    for who, rows in (("one", everyone[:1]), ("everyone", everyone)):
        yield f"days_at, {who}", partial(Store(home).days_at, rows[["device", "as_of"]])
        yield f"features_at, {who}", partial(Store(home).features_at, rows[["customer", "as_of"]])
    yield "take(store).to_numpy()", lambda: take(Store(home)).to_numpy()

    yesterday = (now - timedelta(days=1)).isoformat()
    Path("one.csv").write_text(f"device,t,flow_lpm\n{ids['device']},{yesterday},1.5\n")
    Path("paid.csv").write_text(
        f"receipt,customer,paid_at,amount\nr,{ids['customer']},{yesterday},9"
    )
    for number, words in enumerate(COMMANDS):
        again = ", again" if words in COMMANDS[:number] else ""
        yield f"shamba {' '.join(words)}{again}", partial(_run, home, words, ids)


def _run(home: Path, words: list[str], ids: dict[str, str]) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        failed = cli.main(["--home", str(home), *(word.format(**ids) for word in words)])
    assert not failed, f"{words}: {said.getvalue()}"


def timings(make: Callable[[Path, Fleet], Path], customers: int, days: int) -> dict[str, float]:
    fleet, ms = Fleet(Scenario(customers, days, interval_minutes=60, default_rate=0.3)), {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, job in jobs(make(Path(scratch) / "home", fleet), fleet):
            began = time.perf_counter()
            job()
            ms[name] = 1000 * (time.perf_counter() - began)
    return ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smaller homes, and no verdict")
    quick = parser.parse_args().quick
    few, days, year = (60, 30, 40) if quick else (200, 60, 365)
    timings(in_one_go, 60, 30)  # So that no column pays for the imports.
    table = pd.DataFrame(
        {
            f"{few} customers": timings(in_one_go, few, days),
            f"{10 * few:,}": timings(in_one_go, 10 * few, days),
            f"{year} days in one go": timings(in_one_go, few // 2 + 30, year),
            "by trickle": timings(by_trickle, few // 2 + 30, year),
        }
    )
    print(f"\n| Milliseconds | {' | '.join(table)} |\n|---|--:|--:|--:|--:|")
    for name, row in table.iterrows():
        print(f"| `{name}` | {' | '.join(f'{ms:,.0f}' for ms in row)} |")
    small, large, at_once, trickled = (table[name].clip(lower=_FLOOR_MS) for name in table)
    too_slow = table.index[
        (large > _MOST_GROWTH * small) | (trickled > _MOST_AFTER_TRICKLE * at_once)
    ]
    print(f"\nGrowing faster than the job: {', '.join(too_slow) or 'nothing'}.")
    sys.exit(len(too_slow) > 0 and not quick)


if __name__ == "__main__":
    main()
