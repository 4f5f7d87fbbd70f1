"""Probes for an orchestrator. They take no key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Response

from shamba_scoring.documented import documented


@documented
@dataclass(frozen=True)
class Readiness:
    """Whether every part can do its work."""

    ready: bool
    parts: dict[str, str | None]
    """Each part's problem, or null."""


def router(problems: Callable[[], Mapping[str, str | None]]) -> APIRouter:
    probes = APIRouter(tags=["health"])

    @probes.get("/healthz")
    async def check_alive() -> dict[str, bool]:
        """200 while the process answers at all."""
        return {"alive": True}

    @probes.get("/readyz", responses={503: {"model": Readiness}})
    async def check_ready(response: Response) -> Readiness:
        """200 once every part can do its work and the scores are loaded; else 503."""
        parts = dict(problems())
        ready = not any(parts.values())
        response.status_code = 200 if ready else 503
        return Readiness(ready, parts)

    return probes
