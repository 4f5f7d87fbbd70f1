"""What a caller asks of a file: its columns, and the options that settle ambiguity."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Kind = Literal["id", "text", "number", "flag", "money", "time", "date"]
POSITIONS = re.compile(r"\d+([+,]\d+)*")


@dataclass(frozen=True)
class Column:
    """A column to read. A required one must be in the file and filled in every row.

    It is found under its name or one of its `headers`, in any letter case and punctuation.
    `source` overrides that with a header or a position from 1; several are joined with a space.
    """

    name: str
    kind: Kind = "text"
    required: bool = False
    headers: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    hint: str = ""
    """The next step to suggest when the file lacks this column."""
    unit: str = ""
    """What may follow a number, as in "31.5%". Any other unit is a fault."""

    @property
    def is_text(self) -> bool:
        return self.kind in ("id", "text")

    @property
    def spellings(self) -> tuple[str, ...]:
        """The headers that announce this column, best first."""
        if self.source:
            return tuple(part for part in self.source if not POSITIONS.fullmatch(part))
        return (self.name, *self.headers)


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say about itself. `None` means: let its content decide, or refuse."""

    timezone: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """Reduce a header to what matters when matching: "Flow (lpm) " gives "flow_lpm"."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]+", "_", folded).strip("_") or folded.strip()


def positions_of(name: str, headers: list[str]) -> list[int]:
    """Find the headers that spell a name; failing that, those that add a unit in brackets."""
    wanted = plain_name(name).replace("_", "")
    for candidates in (headers, [re.sub(r"[(\[].*", "", header) for header in headers]):
        found = [i for i, h in enumerate(candidates) if plain_name(h).replace("_", "") == wanted]
        if found:
            return found
    return []
