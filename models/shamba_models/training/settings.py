"""The `[training]` section of shamba.toml."""

from pydantic import Field, JsonValue

from shamba_featurestore.settings import Section


class TrainingSettings(Section):
    """Who is learnt from, and the two groups that reports describe."""

    current_up_to_days: int = Field(30, ge=0)
    """An account further past due than this on its label's date is left out."""
    history_days: int = Field(182, ge=7)
    """How far before its date a label applies."""
    max_customers: int = Field(5000, ge=20)
    """Beyond this, a seeded random sample is used, to bound memory."""
    leave_out: tuple[str, ...] = ()
    """Survey fields never to read, besides the protected ones."""
    good_payer_precision: float = Field(0.99, gt=0, lt=1)
    riskiest_share: float = Field(0.1, gt=0, lt=1)
    options: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """Options for each model, by its name."""
