"""Where the public data sets are. docs/accuracy.md names their publishers."""

import os
import sys
from pathlib import Path

ROOT = Path(os.environ.get("SHAMBA_PUBLIC_DATA", Path(__file__).parents[2] / "shared/data"))


def folder(name: str) -> Path:
    """Give a data set's folder, or end the benchmark with a message."""
    if not (ROOT / name).is_dir():
        sys.exit(f"{name} is not in {ROOT}. Point SHAMBA_PUBLIC_DATA at the public data sets.")
    return ROOT / name
