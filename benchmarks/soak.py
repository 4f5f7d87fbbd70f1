"""An hour of steady work, to see whether anything grows that should not.

Real agents send to a real `shamba up` whose clock makes a day a minute. One gateway is offline for
three days in every ten, and the API is read throughout. The first third is warm-up: merged files
are kept for five minutes and log entries for ten. The last third is then held against the second.
"""

import argparse
import csv
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil

from shamba_featurestore import Store
from shamba_scoring.keys import create_key
from tests.faults.farms import Farm
from tests.support.homes import make_store
from tests.support.models import simple_model
from tests.support.service import Service, eventually

GATEWAYS, PUMPS = 3, 10
SPEED = 1440
TICK_S = 5
TICKS_A_SAMPLE = 6
ROUTES = (
    "/v1/customers/{customer}/score",
    "/v1/devices/{device}/today",
    "/v1/customers/{customer}/history",
    "/v1/watchlist",
    "/v1/devices",
    "/v1/portfolio",
    "/readyz",
)

# How far the median of each measure may rise: a share of itself, or an amount if that is more.
LEEWAY = {
    "service_mb": (0.05, 0),
    "service_handles": (0, 3),
    "service_threads": (0, 3),
    "agents_mb": (0.05, 0),
    "agents_handles": (0, 3),
    "agents_threads": (0, 1),
    "data_files": (0.10, 10),
    "log_files": (0.10, 10),
    "other_files": (0, 3),
}

Sample = dict[str, float]


def verdict(samples: Sequence[Sample]) -> Iterator[tuple[str, float, float, bool]]:
    """Give each measure's median in the second third and the last, and whether it stayed flat."""
    third = len(samples) // 3
    for name, (share, amount) in LEEWAY.items():
        before, after = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[-2 * third : -third], samples[-third:])
        )
        yield name, before, after, after - before <= max(share * before, amount)


def measure(service: Service, farms: Sequence[Farm]) -> Sample:
    sample: Sample = {}
    for name, owners in {"service": [service], "agents": farms}.items():
        processes = [psutil.Process(owner.process.pid) for owner in owners]
        sample[f"{name}_mb"] = round(sum(p.memory_info().rss for p in processes) / 1e6, 1)
        sample[f"{name}_handles"] = sum(p.num_fds() for p in processes)
        sample[f"{name}_threads"] = sum(p.num_threads() for p in processes)
        sample[f"{name}_cpu_s"] = round(sum(sum(p.cpu_times()[:2]) for p in processes))
    files = [path for path in service.home.rglob("*") if path.is_file()]
    logs = sum("_delta_log" in path.parts for path in files)
    data = sum("tables" in path.parts for path in files) - logs
    return sample | {"data_files": data, "log_files": logs, "other_files": len(files) - logs - data}


def work(store: Store, farms: Sequence[Farm], api: httpx.Client, tick: int) -> int:
    """Do one tick's sampling and reading. Give the number of requests that failed."""
    now = store.now()
    for farm in farms:
        farm.sample(until=now)
    if now.toordinal() % 10 < 3:
        farms[0].link.cut()
    else:
        farms[0].link.mend()
    farm, n = farms[tick % GATEWAYS], tick % PUMPS
    paths = (ROUTES[0], ROUTES[tick % len(ROUTES)])
    answers = [api.get(p.format(customer=farm.customers[n], device=farm.devices[n])) for p in paths]
    return sum(answer.status_code != 200 for answer in answers)


def soak(folder: Path, minutes: float) -> bool:
    started = datetime.now(UTC)
    starts_at = started - timedelta(days=minutes + 60)
    clock = f"starts_at = {starts_at.isoformat()}\nstarted = {started.isoformat()}\nspeed = {SPEED}"
    store = make_store(folder / "home", f"grace_minutes = 720\n[clock]\n{clock}\n")
    simple_model(store)
    since = starts_at - timedelta(days=30)
    farms = [Farm(store, folder / f"gw{n}", pumps=PUMPS, since=since) for n in range(GATEWAYS)]
    headers = {"Authorization": f"Bearer {create_key(store, 'soak', 'admin')}"}
    samples: list[Sample] = []
    failed = 0
    with ExitStack() as stack:
        service = stack.enter_context(Service(store.home))
        api = httpx.Client(base_url=service.url, headers=headers, timeout=60, trust_env=False)
        stack.enter_context(api)
        for farm in farms:
            stack.callback(farm.close)
            farm.sample(until=store.now())
            farm.connect(service.mqtt_port, send_every_s=15, retry_max_s=10, health_every_s=60)
        eventually(lambda: all(farm.is_drained() for farm in farms))

        table, began = csv.writer(sys.stdout, lineterminator="\n"), time.monotonic()
        for tick in itertools.count():
            failed += work(store, farms, api, tick)
            minute = (time.monotonic() - began) / 60
            if tick % TICKS_A_SAMPLE == 0:
                samples.append({"minute": round(minute, 1), **measure(service, farms)})
                table.writerows([samples[0], samples[0].values()] if tick == 0 else [])
                table.writerows([samples[-1].values()] if tick else [])
                sys.stdout.flush()
            if minute >= minutes and len(samples) >= 3:
                break
            time.sleep(TICK_S)

        farms[0].link.mend()
        eventually(lambda: all(farm.is_drained() for farm in farms))
        sampled = sum(farm.ledger().sampled.total() for farm in farms)
        counts = ", ".join(f"(select count(*) from {v})" for v in ("readings", "device_days"))
        stored, days = store.sql(f"select {counts}").iloc[0]
        scored = len(store.sql("select * from scores where status = 'ok'"))

    print("\n| Measure | Second third | Last third | |\n|---|--:|--:|---|")
    rows = list(verdict(samples))
    for name, before, after, is_flat in rows:
        print(f"| {name} | {before:g} | {after:g} | {'flat' if is_flat else 'GROWS'} |")
    print(f"\n{sampled:,} readings sampled, {stored:,} stored, {days:,} days, {scored} scores.")
    print(f"{failed} requests failed.")
    is_whole = stored == sampled and scored == GATEWAYS * PUMPS and not failed
    return is_whole and all(is_flat for *_, is_flat in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--quick", action="store_true", help="one minute, with no verdict")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = soak(Path(folder), 1 if arguments.quick else arguments.minutes)
    if not arguments.quick:
        print("The soak passed." if passed else "The soak FAILED.")
        sys.exit(not passed)


if __name__ == "__main__":
    main()
