"""Models, and scoring an application."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body

from shamba_models.bundle.manifest import Check, Kind
from shamba_models.evaluation.estimates import Estimate
from shamba_models.registry.events import Role
from shamba_models.tabular.fields import Field
from shamba_models.tabular.scorer import ApplicationScore
from shamba_scoring.api.access import LiveView, Reader
from shamba_scoring.api.parameters import Page, Paging
from shamba_scoring.decisions.requests import Answers
from shamba_scoring.documented import documented

router = APIRouter(tags=["models"])


@documented
@dataclass(frozen=True)
class Model:
    """A registered model."""

    id: str
    kind: Kind
    role: Role
    created_at: datetime
    simulated: bool
    metrics: dict[str, Estimate]
    """On customers that it was not trained on, with 95% intervals."""
    checks: list[Check]
    warnings: list[str]


@router.get("/models")
def list_models(_: Reader, live: LiveView, paging: Paging) -> Page[Model]:
    """Every model, newest first."""
    manifests = [(entry.manifest, entry.role) for entry in reversed(live.scores.models)]
    return paging.of_list(
        [
            Model(m.id, m.kind, role, m.created_at, m.simulated, m.metrics, m.checks, m.warnings)
            for m, role in manifests
        ]
    )


@router.get("/applications/fields")
def list_application_fields(_: Reader, live: LiveView) -> list[Field]:
    """The fields that the live applicant model reads."""
    return live.applications.scorer().fields


@router.post("/applications/score")
def score_application(
    _: Reader,
    live: LiveView,
    fields: Annotated[Answers, Body(embed=True)],
) -> ApplicationScore:
    """Score a form for someone with no pump yet, with reasons. Nothing is recorded."""
    return live.applications.scorer().score(fields)
