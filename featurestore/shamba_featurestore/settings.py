"""A home's `shamba.toml`."""

import re
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from shamba_featurestore.channels import DEFAULT_CHANNELS, Channel, Role
from shamba_featurestore.errors import ShambaError

FILE_NAME = "shamba.toml"

# Each of these is checked by the part that reads it, through `Settings.section`.
SECTIONS = frozenset(
    {"clock", "features", "gateways", "http", "kafka", "labels", "mqtt"}
    | {"policy", "storage", "training"}
)

_CHANNEL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
_RESERVED_NAMES = frozenset(
    {"device", "t", "day", "known_at", "stored_at", "assumed", "correction", "time_repaired"}
    | {"customer", "gateway", "id", "readings", "first_known_at", "message"}
)


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / path.expanduser()


SettingsPath = Annotated[Path, AfterValidator(_beside_settings)]
"""A path in a section, taken relative to the settings file."""


class Section(BaseModel):
    """A table of `shamba.toml`. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Settings(Section):
    """What every part must agree on: the local day, the channels, and what counts as enough."""

    timezone: str = "Africa/Nairobi"
    slot_minutes: int = Field(15, ge=1, le=1440)
    grace_minutes: float = Field(120, ge=0)
    future_minutes: float = Field(60, ge=0)
    min_coverage: float = Field(0.5, ge=0, le=1)
    min_days: int = Field(7, ge=1)
    stale_after_days: int = Field(7, ge=1)
    report_every_minutes: dict[str, PositiveFloat] = Field(default_factory=dict)
    channels: dict[str, Channel] = Field(DEFAULT_CHANNELS, min_length=1, max_length=200)

    _path: Path = PrivateAttr(Path(FILE_NAME))
    _sections: dict[str, Any] = PrivateAttr(default_factory=dict)

    @classmethod
    def load(cls, home: Path) -> Self:
        """Read a home's settings. Without a file, the defaults apply."""
        path = home / FILE_NAME
        try:
            values = tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
        except ValueError as error:
            raise ShambaError(f"{path} is not valid TOML: {error}. Correct it.") from error
        sections = {name: values.pop(name) for name in SECTIONS & values.keys()}
        settings = _validate(cls, values, path)
        settings._path, settings._sections = path, sections
        return settings

    def section[S: Section](self, name: str, model: type[S]) -> S:
        """Give one of `SECTIONS`, checked against the model of the part that owns it."""
        return _validate(model, self._sections.get(name, {}), self._path, name)

    def channel_for(self, role: Role) -> str | None:
        """Name the channel that plays a role, if any does."""
        return next((name for name, c in self.channels.items() if c.role == role), None)

    @property
    def slots(self) -> int:
        """The length of a day's tensor."""
        return 1440 // self.slot_minutes

    @property
    def grace(self) -> timedelta:
        return timedelta(minutes=self.grace_minutes)

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a zone name such as Africa/Nairobi") from None
        return name

    @field_validator("slot_minutes")
    @classmethod
    def _slots_fill_a_day(cls, minutes: int) -> int:
        if 1440 % minutes:
            raise ValueError(f"{minutes} does not divide a day of 1440 minutes")
        return minutes

    @field_validator("report_every_minutes", mode="before")
    @classmethod
    def _one_pace_for_all(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"*": value}

    @field_validator("channels")
    @classmethod
    def _channels_are_distinct(cls, channels: dict[str, Channel]) -> dict[str, Channel]:
        for name in channels:
            if not _CHANNEL_NAME.fullmatch(name):
                raise ValueError(f"{name!r} must be a letter, then letters, digits or underscores")
            if name.lower() in _RESERVED_NAMES:
                raise ValueError(f"{name!r} is the name of a built-in column")
        fields = [f for name, c in channels.items() for f in {name.lower(), *c.aliases}]
        roles = [c.role for c in channels.values() if c.role]
        for claimed in (fields, list[str](roles)):
            if twice := {value for value in claimed if claimed.count(value) > 1}:
                raise ValueError(f"{min(twice)!r} belongs to more than one channel")
        return {name: _with_default_role(name, c, roles) for name, c in channels.items()}


def _with_default_role(name: str, channel: Channel, taken: list[Role]) -> Channel:
    # Someone who lists `locked` again only to add a channel must not feed it to the models.
    default = DEFAULT_CHANNELS.get(name)
    if default is None:
        return channel
    role = channel.role or (None if default.role in taken else default.role)
    return channel.model_copy(update={"role": role, "unit": channel.unit or default.unit})


def _validate[S: Section](model: type[S], values: object, path: Path, *section: str) -> S:
    try:
        return model.model_validate(values, context={"folder": path.parent})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (*section, *first["loc"]))
        unknown = first["type"] == "extra_forbidden"
        fact = "no such setting" if unknown else first["msg"].removeprefix("Value error, ")
        raise ShambaError(f"{path}, {key}: {fact}. Correct it; see docs/settings.md.") from error
