"""Typed reading of the TOML files that configure the agent and describe devices."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

from shamba_edge_agent.errors import AgentError

T = TypeVar("T")


class Options:
    """One TOML table. A getter without a default makes its key required."""

    def __init__(self, values: Mapping[str, object], file: Path, place: str = "") -> None:
        self._values = values
        self._place = place
        self._known: set[str] = set()
        self.file = file

    @classmethod
    def load(cls, file: Path) -> Options:
        """Read a file's top-level table."""
        try:
            return cls(tomllib.loads(file.read_text(encoding="utf-8-sig")), file)
        except OSError as error:
            raise AgentError(f"{file}: {error.strerror}. Check the path.") from error
        except (ValueError, RecursionError) as error:
            raise AgentError(f"{file} is not valid TOML in UTF-8: {error}.") from error

    def fail(self, key: str, fact: str) -> NoReturn:
        raise AgentError(f"{self.file}: {self._place}{key} {fact}.")

    def has(self, key: str) -> bool:
        self._known.add(key)
        return key in self._values

    def text(self, key: str, default: str | None = None) -> str:
        return self._get(key, default, str, "text in quotes")

    def flag(self, key: str, default: bool) -> bool:
        return self._get(key, default, bool, "true or false")

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.text(key, default)
        if value not in choices:
            self.fail(key, f'is "{value}". Choose from {", ".join(choices)}')
        return value

    def path(self, key: str, default: str | None = None) -> Path:
        """Return a path, taken as relative to the file that names it."""
        return self.file.parent / self.text(key, default)

    def number(self, key: str, default: float | None = None, *, least: float = -math.inf) -> float:
        value = self._get(key, default, object, "a number")
        if not isinstance(value, int | float) or isinstance(value, bool) or abs(value) > 1e300:
            self.fail(key, "must be a number")
        if not value >= least:
            self.fail(key, f"must be at least {least:g}")
        return value

    def integer(self, key: str, default: int | None = None, *, within: range) -> int:
        value = self.number(key, default)
        if not isinstance(value, int) or value not in within:
            self.fail(key, f"must be a whole number from {within[0]} to {within[-1]}")
        return value

    def items(self, key: str, kind: type[T], wanted: str) -> list[T]:
        """Return a list, which is empty if the key is absent."""
        values = self._get(key, [], object, wanted)
        if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
            self.fail(key, f"must be {wanted}")
        return values

    def numbers(self, key: str) -> list[float]:
        """Return one number or a list of them, as a list, which is empty if the key is absent."""
        if not isinstance(self._values.get(key, []), list):
            return [self.number(key)]
        values = self.items(key, object, "a list")
        return [Options({key: value}, self.file, self._place).number(key) for value in values]

    def table(self, key: str) -> Options:
        values = self._get(key, None, dict, f"a [{key}] table")
        return Options(values, self.file, f"{self._place}{key}.")

    def tables(self, key: str) -> list[Options]:
        found = self.items(key, dict, f"written as [[{key}]] tables")
        return [
            Options(values, self.file, f"{self._place}{key}[{number}].")
            for number, values in enumerate(found, start=1)
        ]

    def names(self) -> list[str]:
        return list(self._values)

    def finish(self) -> None:
        """Refuse any key that nothing asked for: a misspelt setting must not pass unseen."""
        for key in self._values:
            if key not in self._known:
                self.fail(key, f"is not a setting. Known here: {', '.join(sorted(self._known))}")

    def _get(self, key: str, default: T | None, kind: type[T], wanted: str) -> T:
        value = self._values[key] if self.has(key) else default
        if value is None:
            self.fail(key, f"is missing. Add it, as {wanted}")
        if not isinstance(value, kind):
            self.fail(key, f"must be {wanted}")
        return value
