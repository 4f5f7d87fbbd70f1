"""What serving an applicant model needs besides its graph."""

from typing import Literal

from shamba_models.bundle import Manifest
from shamba_models.tabular.fields import Field


class ApplicantManifest(Manifest):
    """The graph's input `fields` has a column for each of `fields`, coded as `fields.code` does."""

    kind: Literal["applicant"] = "applicant"
    fields: list[Field]
    typical: list[list[float | None]]
    """For each field, evenly spaced quantiles of its coded values, with None for its gaps.

    Reasons compare an applicant with these, so that the bundle holds nobody's form.
    """
    cut_off: float
    """Applicants below this probability are worth approving, at the costs given in training."""
