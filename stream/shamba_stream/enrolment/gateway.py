"""An enrolled gateway, and the devices for which it may speak."""

import re
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cached_property

from shamba_featurestore.fleet.carriers import is_glob
from shamba_stream.enrolment.passwords import password_matches


@dataclass(frozen=True)
class Gateway:
    """Anything that logs in to send readings: an agent, a modem, a LoRaWAN network server."""

    name: str
    devices: tuple[str, ...]
    password_hash: str = field(repr=False)
    openpaygo_key: bytes | None = field(default=None, repr=False)

    def may_report(self, device: str) -> bool:
        """Say whether the device matches one of this gateway's patterns."""
        return device in self._named or any(glob.match(device) for glob in self._globs)

    def accepts(self, password: str) -> bool:
        """Say whether this is the gateway's password."""
        return password_matches(password, self.password_hash)

    @cached_property
    def _named(self) -> frozenset[str]:
        return frozenset(self.devices)

    @cached_property
    def _globs(self) -> list[re.Pattern[str]]:
        return [re.compile(translate(pattern)) for pattern in self.devices if is_glob(pattern)]
