"""Run the speed benchmarks, each in a process of its own. Other options are passed on to them."""

import argparse
import subprocess
import sys

SPEED = (
    *("intake", "worker", "windows", "imports", "point_in_time", "inference"),
    *("serving", "pages", "fleet", "connections", "agent_footprint", "sizing", "growth"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=SPEED, help=f"of {', '.join(SPEED)}")
    chosen, options = parser.parse_known_args()
    failed = []
    for name in chosen.names:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


main()
