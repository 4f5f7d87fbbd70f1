"""What an officer sends to decide, to lodge an appeal, or to answer one."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from shamba_scoring.decisions.records import Finding, Outcome
from shamba_scoring.policy import Verdict

# PostgreSQL cannot hold a NUL in text.
NO_NUL = r"^[^\x00]*$"

Id = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=NO_NUL)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=NO_NUL)]
Amount = Annotated[Decimal, Field(gt=0, le=10**12, decimal_places=2)]
Answers = Annotated[dict[Id, Text | float | bool | None], Field(max_length=1000)]


class _Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class AdviceRequest(_Request):
    """Whom a loan is for."""

    customer: Id
    """For an applicant, the id that they will have in the book."""
    application: Answers | None = None
    """For a first loan, the form's answers. The applicant model then stands in for the score."""


class DecisionRequest(AdviceRequest):
    """An officer's decision on a new loan or a top-up."""

    outcome: Outcome
    amount: Amount | None = None
    """For an approval. By default, the advised amount."""
    reason: Text = ""
    """Required unless the decision simply confirms the advice."""
    advised: Verdict | None = None
    """The advice that the officer saw. If it has changed since, nothing is recorded."""
    request_id: Id | None = None
    """Any unique text. Sending it again gives the first decision back, and records no other."""


class AppealRequest(_Request):
    """A customer's objection to a decision."""

    reason: Annotated[Text, Field(min_length=1)]


class ReviewRequest(_Request):
    """The answer to an appeal."""

    finding: Finding
    reason: Annotated[Text, Field(min_length=1)]
    amount: Amount | None = None
    """When overturning, what to lend. Without it, an overturned approval becomes a decline."""
