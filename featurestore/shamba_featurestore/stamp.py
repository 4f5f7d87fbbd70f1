"""`home.json`: the home's format version, and the settings that its readings depend on."""

from typing import Self

from pydantic import BaseModel, ValidationError

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import FILE_NAME as SETTINGS_FILE
from shamba_featurestore.settings import Settings
from shamba_featurestore.storage import Storage

FILE_NAME = "home.json"
FORMAT = 1


class Stamp(BaseModel, frozen=True):
    """The zone and channels are recorded with the first reading; until then they may change."""

    format: int = FORMAT
    simulated: bool = False
    timezone: str | None = None
    channels: tuple[str, ...] = ()

    @classmethod
    def read(cls, files: Storage) -> Self:
        try:
            return cls.model_validate_json(files.read(FILE_NAME))
        except FileNotFoundError:
            return cls()
        except ValidationError as error:
            raise ShambaError(
                f"{files.path(FILE_NAME)} is damaged. Restore it from a backup."
            ) from error

    def write(self, files: Storage) -> None:
        files.write(FILE_NAME, self.model_dump_json(indent=2).encode())

    def check(self, settings: Settings) -> None:
        """Refuse a home that this release, or these settings, would misread."""
        if self.format > FORMAT:
            raise ShambaError(
                f"This home has format {self.format}, and this release reads up to {FORMAT}. "
                "Upgrade Shamba."
            )
        if self.timezone not in (None, settings.timezone):
            raise ShambaError(
                f"{SETTINGS_FILE} sets the zone to {settings.timezone}, but this home's readings "
                f"are filed by days in {self.timezone}. "
                "Set it back, or import them into a new home."
            )
        if dropped := [name for name in self.channels if name not in settings.channels]:
            raise ShambaError(
                f"{SETTINGS_FILE} leaves out {', '.join(dropped)}, which this home stores. "
                "Channels listed there replace the default set: list these too."
            )
