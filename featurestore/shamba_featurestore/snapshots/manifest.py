"""What a snapshot holds, and all that is needed to make it again."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from shamba_featurestore.channels import Channel
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.storage import Storage

FILE_NAME = "manifest.json"
FORMAT = 1

Part = Literal["days", "tensors", "labels", "customers", "features", "requests"]


class Recipe(BaseModel, frozen=True):
    """Nothing known from `as_of` on, and nothing stored after `cut_off`, can reach a snapshot."""

    as_of: datetime
    cut_off: dict[str, datetime]
    rows: Literal["moment", "requests", "labels"] = "moment"
    history_days: int | None = Field(None, ge=1)
    hindsight: bool = False


class FeatureEntry(BaseModel, frozen=True):
    """A column of the days. `version` is the hash of the code, for a feature that a user wrote."""

    name: str
    unit: str
    meaning: str
    model_input: bool
    version: str | None = None


class Layout(BaseModel, frozen=True):
    """What the numbers mean. A tensor's channels are in the order of `channels`."""

    timezone: str
    slot_minutes: int
    min_coverage: float
    channels: dict[str, Channel]
    features: list[FeatureEntry]

    @property
    def tensor_shape(self) -> tuple[int, int]:
        return len(self.channels), 1440 // self.slot_minutes


class Manifest(BaseModel, frozen=True):
    """`hash` is of the content alone: not the name, the dates of making, or the files' layout."""

    kind: Literal["shamba-snapshot"] = "shamba-snapshot"
    format: int = FORMAT
    name: str | None
    hash: str
    created_at: datetime
    simulated: bool
    rows: dict[Part, int]
    digests: dict[Part, str]
    erasures: list[str] = Field(default_factory=list)
    """Receipts of the erasures that have since changed its rows and its hash."""
    recipe: Recipe
    layout: Layout

    @property
    def as_of(self) -> datetime:
        return self.recipe.as_of

    @property
    def cut_off(self) -> dict[str, datetime]:
        return self.recipe.cut_off

    @classmethod
    def read(cls, folder: Storage) -> Self:
        place = folder.path(FILE_NAME)
        try:
            manifest = cls.model_validate_json(folder.read(FILE_NAME))
        except FileNotFoundError, NotADirectoryError:
            raise ShambaError(
                f"There is no {place}. Name a snapshot's folder, or see `shamba snapshot list`."
            ) from None
        except ValidationError as error:
            raise ShambaError(f"{place} is not a snapshot's manifest. Copy it again.") from error
        if manifest.format > FORMAT:
            raise ShambaError(f"{place} was written by a later release. Upgrade Shamba.")
        return manifest

    def write(self, folder: Storage) -> None:
        folder.write(FILE_NAME, self.model_dump_json(indent=2).encode())
