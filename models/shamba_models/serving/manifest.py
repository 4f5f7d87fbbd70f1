"""What a day model reads and how its days become a score."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import catalogue
from shamba_models.aggregation.rolling import Aggregation
from shamba_models.aggregation.stage import Stage
from shamba_models.bundle.manifest import Kind, Manifest, Record


class InputChannel(Record):
    name: str
    kind: str
    unit: str


class Inputs(Record):
    """The graph's inputs: `tensor` (batch, channels, span x slots), `features` (batch, n)."""

    channels: tuple[InputChannel, ...]
    slot_minutes: int
    span_days: int = Field(1, ge=1)
    features: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings, span_days: int = 1) -> Self:
        """Give everything that models may read under these settings."""
        return cls(
            channels=tuple(
                InputChannel(name=name, kind=channel.kind, unit=channel.unit)
                for name, channel in settings.channels.items()
                if channel.model_input
            ),
            slot_minutes=settings.slot_minutes,
            span_days=span_days,
            features=tuple(f.name for f in catalogue(settings) if f.model_input),
        )

    @property
    def slots(self) -> int:
        """The steps in one day."""
        return 1440 // self.slot_minutes

    @property
    def shape(self) -> tuple[int, int]:
        """Of one row of `tensor`."""
        return len(self.channels), self.span_days * self.slots

    def differences(self, home: Self) -> Iterator[str]:
        """Name each way in which a home's days are not what the model was trained on.

        Channels that the home has gained since are no difference: the model passes them by.
        """
        if home.slot_minutes != self.slot_minutes:
            yield f"it reads slots of {self.slot_minutes} minutes, not {home.slot_minutes}"
        theirs = {channel.name: channel for channel in home.channels}
        for ours in self.channels:
            if (other := theirs.get(ours.name)) is None:
                yield f"it reads the channel {ours.name}, which the home lacks"
            elif other.unit != ours.unit:
                yield f'it reads {ours.name} in "{ours.unit}", not "{other.unit}"'
            elif other.kind != ours.kind:
                yield f"it reads {ours.name} as the kind {ours.kind}, not {other.kind}"
        shared = [channel.name for channel in self.channels if channel.name in theirs]
        if (order := [name for name in theirs if name in shared]) != shared:
            yield f"it reads channels in the order {', '.join(shared)}, not {', '.join(order)}"
        lacking = [name for name in self.features if name not in home.features]
        if lacking and len(shared) == len(self.channels):
            yield f"it reads the feature {lacking[0]}, which the home lacks"


class Topic(Record):
    """A subject of reasons. For a graph with no `contributions`, also the inputs to hide."""

    text: str
    typical: float = 0
    """Its mean contribution in training, which counts as no reason at all."""
    channels: tuple[int, ...] = ()
    hours: tuple[int, int] = (0, 24)
    features: tuple[int, ...] = ()


class DayManifest(Manifest):
    """The manifest of a model that scores device-days."""

    kind: Kind = "day"
    inputs: Inputs
    topics: tuple[Topic, ...]
    aggregation: Aggregation
    stage: Stage
    base_rate: float
    horizon_days: int | None
    """How far ahead its labels looked. None where they are undated."""

    def require_fit(self, settings: Settings) -> None:
        """Refuse a home whose days would mean something else to this model."""
        if differences := list(self.inputs.differences(Inputs.of(settings))):
            raise ShambaError(
                f"Model {self.id or self.name} does not fit this home: {'; '.join(differences)}. "
                "Restore those settings in shamba.toml, or train a new model."
            )
