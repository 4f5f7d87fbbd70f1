"""Wall time, CPU time and peak memory of a piece of work, and the table that reports them."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

_SAMPLE_S = 0.05


@dataclass
class Run:
    seconds: float = 0.0
    cpu_s: float = 0.0
    peak_mb: float = 0.0


@contextmanager
def watching(*pids: int) -> Iterator[Run]:
    """Measure the block. CPU and memory are those of the processes named, or else of this one."""
    run, done = Run(), threading.Event()
    processes = [psutil.Process(pid) for pid in pids] or [psutil.Process()]
    at_start = {process: sum(process.cpu_times()[:2]) for process in processes}
    latest = dict(at_start)

    def sample() -> None:
        resident = 0
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                latest[process] = sum(process.cpu_times()[:2])
                resident += process.memory_info().rss
        run.peak_mb = max(run.peak_mb, resident / 1e6)

    def keep_sampling() -> None:
        while not done.wait(_SAMPLE_S):
            sample()

    sampler = threading.Thread(target=keep_sampling, daemon=True)
    sampler.start()
    started = time.perf_counter()
    try:
        yield run
    finally:
        run.seconds = time.perf_counter() - started
        done.set()
        sampler.join()
        sample()
        run.cpu_s = sum(latest.values()) - sum(at_start.values())


def side_by_side(contenders: Mapping[str, Callable[[], Run]], repeats: int) -> dict[str, list[Run]]:
    """Let the contenders take turns, so that a slow minute falls on all of them."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            runs[name].append(contender())
    return runs


def report(work: str, count: int, unit: str, runs: Mapping[str, Sequence[Run]]) -> None:
    """Print each contender's median rate and its range, and the first one's lead over the rest."""
    print(f"\n{work}: {count:,} {unit}\n")
    print(f"| | {unit}/s | Range | CPU s | Peak MB | Lead |\n|---|--:|--:|--:|--:|--:|")
    ours = None
    for name, its in runs.items():
        rates = [count / run.seconds for run in its]
        rate = statistics.median(rates)
        lead, ours = f"{ours / rate:.2f}x" if ours else "", ours or rate
        print(
            f"| {name} | {rate:,.0f} | {min(rates):,.0f} to {max(rates):,.0f} "
            f"| {statistics.median(run.cpu_s for run in its):.1f} "
            f"| {max(run.peak_mb for run in its):,.0f} | {lead} |",
            flush=True,
        )
