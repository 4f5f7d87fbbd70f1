"""Two hundred seeded faults against real agents, brokers and `shamba up`, and then an audit.

The first half strikes the embedded broker and the second Mosquitto, on one home. The seed fixes
the faults and the readings; where in the work each fault lands differs from run to run.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tests.faults.audit import Audit, audit
from tests.faults.catalogue import FAULTS
from tests.faults.rig import Rig
from tests.faults.storm import episodes, strike


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        shutil.copytree(folder, folder.with_name("disk-copy"))
        # Lazily, because this process still has the home's database open.
        subprocess.run(["umount", "--lazy", folder], check=True)


def run(folder: Path, count: int, seed: int, *, tmpfs: bool) -> Audit:
    draw, struck = random.Random(seed), Counter[str]()
    names = [name for name in FAULTS if tmpfs or name != "service's disk fills"]
    embedded = [name for name in names if FAULTS[name].subject != "broker"]
    halves = list(episodes(draw, count // 2, embedded)), list(episodes(draw, -(-count // 2), names))
    (disk := folder / "disk").mkdir()
    with (
        small_disk(disk) if tmpfs else nullcontext(),
        Rig(folder, seed=seed, gateways=3, pumps=5, home=disk / "home") as rig,
    ):
        for half in halves:
            for episode in half:
                struck.update(episode)
                print(f"{struck.total():4} {' + '.join(episode)}", flush=True)
                strike(rig, draw, episode)
            if not rig.mosquitto:
                rig.move_to_mosquitto()
        found = audit(rig)

    print("\n| Fault | Times |\n|---|--:|")
    for name in names:
        print(f"| {name} | {struck[name]} |")
    print("\nReadings: " + ", ".join(f"{n:,} {fate}" for fate, n in found.readings.items()) + ".")
    print(f"Compared with a clean recompute: {found.days:,} days and {found.scores} scores.")
    print(
        f"Exits after failed writes: service {rig.exits['service']}, agents {rig.exits['agent']}."
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="twelve faults")
    parser.add_argument("--tmpfs", action="store_true", help="also fill a real disk; needs root")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="shamba-faults-"))
    print(f"The home and the logs are in {folder}, and stay there if the run fails.\n")
    found = run(folder, 12 if given.quick else given.faults, given.seed, tmpfs=given.tmpfs)
    if found.flaws:
        sys.exit("\n".join(["The fault run FAILED:", *found.flaws]))
    shutil.rmtree(folder)
    print("The fault run passed.")


if __name__ == "__main__":
    main()
