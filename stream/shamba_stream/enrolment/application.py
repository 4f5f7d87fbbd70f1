"""What it takes to enrol a gateway."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from shamba_edge_agent.wire.topics import GATEWAY_NAME
from shamba_featurestore.errors import ShambaError

MAX_PATTERN_LENGTH = 128

_KEY = re.compile(r"[0-9A-Fa-f]{32}")


@dataclass(frozen=True)
class Application:
    """A name, device patterns and perhaps a signing key. One that exists is fit to be enrolled."""

    name: str
    devices: tuple[str, ...]
    openpaygo_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not GATEWAY_NAME.fullmatch(self.name):
            raise ShambaError(
                f"{self.name[:80]!r} cannot name a gateway. Use up to 64 letters, digits, dots, "
                "dashes and underscores, starting with a letter or a digit."
            )
        if not self.devices:
            raise ShambaError(
                f"{self.name} has no devices. Name them, or give a pattern such as 'pump-*'."
            )
        for pattern in self.devices:
            if not (pattern.strip() and pattern.isprintable()) or len(pattern) > MAX_PATTERN_LENGTH:
                raise ShambaError(
                    f"{pattern[:80]!r} is not a device pattern. "
                    f"Use 1 to {MAX_PATTERN_LENGTH} printable characters."
                )
        if self.openpaygo_key is not None and not _KEY.fullmatch(self.openpaygo_key):
            raise ShambaError(
                f"The OpenPAYGO key of {self.name} is not 32 hexadecimal digits. "
                "Copy it again from the maker's list."
            )

    @classmethod
    def of(cls, name: str, devices: Sequence[str], openpaygo_key: str | None) -> Self:
        """Make one from what a user gave. An OpenPAYGO device may always report itself."""
        itself = (name,) if openpaygo_key else ()
        return cls(name, tuple(dict.fromkeys((*itself, *devices))), openpaygo_key)

    @property
    def key_bytes(self) -> bytes | None:
        return bytes.fromhex(self.openpaygo_key) if self.openpaygo_key else None
