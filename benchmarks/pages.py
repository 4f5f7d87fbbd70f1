"""Every page of the console, and the API's lists, with 100,000 customers: time and bytes.

One signed-in client asks a real `shamba up` for each page in turn, over loopback.
Each round asks for another customer, so that nothing is timed from a cache.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx

from benchmarks.big_home import CUSTOMERS, big_home, new_key
from tests.support.service import PATIENCE_S, Service

TARGET_MS = 200
_DECISIONS = 50
_LISTS = ("customers", "watchlist", "portfolio", "devices", "gateways", "decisions", "audit")
_OF_A_CUSTOMER = ("history", "change", "profile", "activity")


def pages(account: dict[str, str], decision: int) -> dict[str, str]:
    customer, region = account["customer"], account["region"]
    return {
        "Portfolio": "/",
        "Portfolio of a region": f"/?region={region}",
        "Watch list": "/watchlist",
        "Watch list, a segment of a region": f"/watchlist?segment=early&region={region}",
        "Customers, a late page": "/customers?offset=1000",
        "Search by name": f"/customers?q={account['name']}",
        "Search by phone": f"/customers?q={account['phone'][-9:]}",
        "Customer": f"/customers/{customer}",
        "Customer, 52 weeks": f"/customers/{customer}?weeks=52",
        "Erasure form": f"/erase/{customer}",
        "Decisions": "/decisions",
        "Decision": f"/decisions/{decision}",
        "Fleet": "/fleet",
        "Fleet, visits": "/fleet?show=visit",
        "Models": "/models",
        "Audit log": "/audit",
        **{f"API, {name}": f"/v1/{name}" for name in _LISTS},
        **{f"API, {name}": f"/v1/customers/{customer}/{name}" for name in _OF_A_CUSTOMER},
    }


def measure(client: httpx.Client, accounts: list[dict[str, str]]) -> bool:
    """Print the table, and say whether every page met the target at its median."""
    ms, size = defaultdict(list), defaultdict(int)
    for number, account in enumerate(accounts, start=1):
        for name, path in pages(account, number).items():
            began = time.perf_counter()
            response = client.get(path).raise_for_status()
            ms[name].append(1000 * (time.perf_counter() - began))
            size[name] = max(size[name], response.num_bytes_downloaded)
            if name.startswith("Search") or path.startswith("/customers/"):
                assert account["customer"] in response.text, f"{path} lacks its customer"
    print("| Page | Median ms | Slowest ms | kB sent |\n|---|--:|--:|--:|")
    for name, times in ms.items():
        figures = f"{statistics.median(times):.0f} | {max(times):.0f} | {size[name] / 1000:.1f}"
        print(f"| {name} | {figures} |")
    return all(statistics.median(times) < TARGET_MS for times in ms.values())


def decide_on_some(client: httpx.Client, customers: int, count: int) -> list[dict[str, str]]:
    """Record decisions on accounts from all over the book, and give those accounts."""
    accounts = []
    for offset in range(0, customers, customers // count):
        page = client.get("/v1/customers", params={"offset": offset, "limit": 1})
        (account,) = page.raise_for_status().json()["items"]
        decision = {"customer": account["customer"], "outcome": "decline", "reason": "A benchmark."}
        client.post("/v1/decisions", json=decision).raise_for_status()
        accounts.append(account)
    return accounts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 customers and two rounds")
    customers, decisions, rounds = (
        (2000, 2, 2) if parser.parse_args().quick else (CUSTOMERS, _DECISIONS, 20)
    )
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(shutil.copytree(big_home(customers), Path(scratch) / "home"))
        key = new_key(home)
        options = {"headers": {"Authorization": f"Bearer {key}"}, "timeout": PATIENCE_S}
        with (
            Service(home) as service,
            httpx.Client(base_url=service.url, trust_env=False, **options) as client,
        ):
            client.post("/sign-in", data={"key": key})
            accounts = decide_on_some(client, customers, decisions)
            print(f"\nPages with {customers:,} simulated customers, {rounds} times each\n")
            met = measure(client, accounts[:: decisions // rounds][:rounds])
    print(f"\n{'Every' if met else 'Not every'} median is under {TARGET_MS} ms.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
