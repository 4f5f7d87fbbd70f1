"""What every model says about itself."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, JsonValue

from shamba_models.evaluation.estimates import Estimate

FORMAT = 1

Kind = Literal["day", "applicant"]


class Record(BaseModel):
    """A part of a manifest."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Check(Record):
    """The outcome of one guard against fooling oneself."""

    name: str
    passed: bool
    detail: str


class Manifest(BaseModel):
    """The fields common to all kinds. Each kind's subclass adds what serving it needs."""

    # Extra fields are a subclass's, and survive being read as this class.
    model_config = ConfigDict(frozen=True, extra="allow", ser_json_inf_nan="constants")

    format: int = FORMAT
    id: str = ""
    """Given at registration, like `graph_sha256`."""
    graph_sha256: str = ""
    kind: Kind
    name: str
    description: str = ""
    created_at: AwareDatetime
    simulated: bool
    snapshot_hash: str | None = None
    seed: int | None = None
    options: dict[str, JsonValue] = {}
    data: dict[str, JsonValue] = {}
    """Counts and dates of what it was trained on, by their name in plain words."""
    metrics: dict[str, Estimate] = {}
    """Measured on customers that it was not trained on."""
    checks: list[Check] = []
    warnings: list[str] = []
