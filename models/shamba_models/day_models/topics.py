"""Sort a model's inputs into a few subjects that a lending officer would recognise."""

from functools import cached_property

from shamba_featurestore.channels import Channel
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import Feature, catalogue
from shamba_models.graphs.quantiles import Column
from shamba_models.graphs.views import VIEWS
from shamba_models.serving.manifest import Topic

_SUBJECTS = {"flow": "pumping", "power": "pumping", "soil": "soil moisture"}
_NAMES = {"panel_v": "panel voltage", "soil_temp_c": "soil temperature"}

_AMOUNT, _TIMING, _PATTERN = "The amount of {}", "The time of day of {}", "The on-off pattern of {}"
_WETTING = "The time of day at which the soil gets wet"
_TIMING_ENDINGS = ("_hour", "_share")
_PATTERN_ENDINGS = ("_std", "starts", "_switches", "longest_run_minutes", "dry_run_minutes")


class Topics:
    """What a customer does gets three topics. What is merely measured gets one, soil two."""

    def __init__(self, settings: Settings) -> None:
        self._channels = {n: c for n, c in settings.channels.items() if c.model_input}
        self._features = [feature for feature in catalogue(settings) if feature.model_input]
        self._slots = settings.slots

    @cached_property
    def all(self) -> tuple[Topic, ...]:
        """For a model that works out its own contributions."""
        return tuple(Topic(text=text) for text in self._texts)

    @cached_property
    def to_hide(self) -> tuple[Topic, ...]:
        """For any other model, which is asked again without each of these."""
        topics = []
        for subject in dict.fromkeys(map(self._subject, self._channels)):
            names = [name for name in self._channels if self._subject(name) == subject]
            channels = tuple(i for i, name in enumerate(self._channels) if name in names)
            features = tuple(i for i, f in enumerate(self._features) if f.channel in names)
            title = _capitalised(subject)
            if is_activity(self._channels[names[0]]):
                topics += [
                    Topic(text=f"{title} before noon", channels=channels, hours=(0, 12)),
                    Topic(text=f"{title} after noon", channels=channels, hours=(12, 24)),
                    Topic(text=f"{title} over the whole day", features=features),
                ]
            else:
                topics.append(Topic(text=title, channels=channels, features=features))
        return tuple(topics)

    @cached_property
    def of_features(self) -> list[int]:
        """Give each day feature's place in `all`."""
        return [self._place(f.channel or "", _aspect_of(f)) for f in self._features]

    def of_quantile(self, column: Column) -> int:
        """Give a quantile's place in `all`."""
        name = list(self._channels)[column.channel]
        if self._channels[name].role == "soil" and column.view == "change":
            return self._texts.index(_WETTING)
        whole_day = column.stop - column.start == VIEWS[column.view].steps(self._slots)
        if not whole_day and column.view != "spectrum":
            return self._place(name, _TIMING)
        return self._place(name, _AMOUNT if column.view == "level" else _PATTERN)

    @cached_property
    def _texts(self) -> list[str]:
        aspects = (_AMOUNT, _TIMING, _PATTERN)
        texts = [self._text(name, aspect) for name in self._channels for aspect in aspects]
        texts += [_WETTING for channel in self._channels.values() if channel.role == "soil"]
        return list(dict.fromkeys(texts))

    def _place(self, channel: str, aspect: str) -> int:
        return self._texts.index(self._text(channel, aspect))

    def _text(self, channel: str, aspect: str) -> str:
        subject = self._subject(channel)
        return (
            aspect.format(subject)
            if is_activity(self._channels[channel])
            else _capitalised(subject)
        )

    def _subject(self, name: str) -> str:
        channel = self._channels[name]
        plain = _SUBJECTS.get(channel.role or "") or _NAMES.get(name)
        return plain or (f"{name} use" if is_activity(channel) else f"the {name} reading")


def is_activity(channel: Channel) -> bool:
    """Say whether a channel shows what the customer does, and so falls to zero in a lock-out."""
    return channel.role in ("flow", "power") or channel.kind in ("amount", "counter")


def _aspect_of(feature: Feature) -> str:
    if feature.name.endswith(_TIMING_ENDINGS):
        return _TIMING
    return _PATTERN if feature.name.endswith(_PATTERN_ENDINGS) else _AMOUNT


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
