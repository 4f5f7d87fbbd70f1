"""The registry's log. Nothing in it is ever changed: the state is what replaying it gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from shamba_featurestore.control import UtcDateTime
from shamba_models.bundle.manifest import Kind

Action = Literal["register", "shadow", "unshadow", "promote", "roll back"]
Role = Literal["live", "shadow", "idle"]

METADATA = sa.MetaData()
MODEL_EVENTS = sa.Table(
    "model_events",
    METADATA,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("at", UtcDateTime, nullable=False),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
)


class Event(NamedTuple):
    at: datetime
    action: Action
    model: str
    kind: Kind


@dataclass
class State:
    """Every model's kind, in order of registration; the promotions in force; the shadows."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    promoted: dict[Kind, list[str]] = field(default_factory=dict)
    shadows: set[str] = field(default_factory=set)

    def live(self, kind: Kind) -> str | None:
        return next(reversed(self.promoted.get(kind, [])), None)

    def role_of(self, model: str) -> Role:
        if self.live(self.kinds[model]) == model:
            return "live"
        return "shadow" if model in self.shadows else "idle"


def replay(events: Iterable[Event]) -> State:
    state = State()
    for event in events:
        match event.action:
            case "register":
                state.kinds[event.model] = event.kind
            case "shadow":
                state.shadows.add(event.model)
            case "unshadow":
                state.shadows.discard(event.model)
            case "promote":
                state.promoted.setdefault(event.kind, []).append(event.model)
                state.shadows.discard(event.model)
            case "roll back":
                state.promoted[event.kind].pop()
    return state
