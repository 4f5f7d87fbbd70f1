"""Each peer runs in an environment of its own, so that its pins and ours never meet."""

import subprocess
import sys
from pathlib import Path

FEAST_ENVIRONMENT = {"FEAST_USAGE": "False", "DO_NOT_TRACK": "1"}

_FOLDER = Path(__file__).parent / ".peers"


def peer_python(name: str, *requirements: str, base: str = sys.executable) -> Path:
    """Give the interpreter of a peer's environment, installing it from `base` on first use."""
    folder = _FOLDER / name
    python, installed = folder / "bin/python", folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
        subprocess.run([*uv, "venv", "--clear", "--python", base, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
        installed.write_text(wanted)
    return python


def feast_python() -> Path:
    # On later Pythons its SQLite store fails under concurrent requests.
    return peer_python("feast-3.11", "feast[duckdb]==0.69.*", base="3.11")
