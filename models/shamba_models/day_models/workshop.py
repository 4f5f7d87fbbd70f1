"""Make the learner behind each name, for one set of days."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue, ValidationError

from shamba_featurestore.days import Days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_models.day_models import choices
from shamba_models.day_models.blend import BlendLearner
from shamba_models.day_models.choices import Member, Model
from shamba_models.day_models.learner import Learner
from shamba_models.day_models.plain import Indifferent, LogisticLearner
from shamba_models.day_models.series import SeriesLearner
from shamba_models.day_models.shapes import Shapes, whole_day_plan
from shamba_models.day_models.topics import Topics
from shamba_models.day_models.trees import QUICK_TREES, TreeLearner, TreeOptions
from shamba_models.graphs.quantiles import quick_plan
from shamba_models.series.base import Progress
from shamba_models.serving.arrays import DayArrays
from shamba_models.serving.manifest import Inputs


@dataclass(frozen=True)
class Workshop:
    days: Days
    settings: Settings
    options: Mapping[str, Mapping[str, JsonValue]] = field(default_factory=dict)
    """For each model, by its name."""
    seed: int = 0
    quick: bool = False
    progress: Progress | None = None
    _made: dict[Member, Learner] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := self.options.keys() - choices.TREES.keys() - choices.SERIES.keys():
            raise ShambaError(
                f'Options are given for "{min(unknown)}", which is not a model that takes any. '
                f"Those are {', '.join(choices.TREES | choices.SERIES)}."
            )

    def learners(self, model: Model) -> list[Learner]:
        """Give one learner for each member. They are kept, with what they have computed."""
        for member in model.members:
            if member not in self._made:
                self._made[member] = self._make(member)
        return [self._made[member] for member in model.members]

    def blend(self, model: Model, members: Iterable[int]) -> BlendLearner:
        """Join some of a model's members into one learner."""
        learners, kept = self.learners(model), list(members)
        steps = [model.members[index].span_days * self.settings.slots for index in kept]
        return BlendLearner([learners[index] for index in kept], steps)

    def arrays(self, span_days: int) -> DayArrays:
        return DayArrays(self.days, self.settings, Inputs.of(self.settings, span_days))

    def _make(self, member: Member) -> Learner:
        days, topics = self.arrays(member.span_days), Topics(self.settings)
        options = self.options.get(member.name, {})
        if member.name in choices.SERIES:
            learner = SeriesLearner(
                days, member.name, options, self.seed, self.quick, self.progress
            )
            learner.estimator()  # A missing extra or a misspelt option is told before any work.
            return learner
        if member.name in choices.TREES:
            is_default = member.name == choices.DEFAULT
            plan = quick_plan if is_default else whole_day_plan
            shapes = Shapes(days.inputs, plan, scale_free=not is_default)
            return TreeLearner(days, shapes, topics, self._tree_options(member.name), self.seed)
        if member.name == choices.LOGISTIC:
            return LogisticLearner(days, topics)
        return Indifferent(topics)

    def _tree_options(self, name: str) -> TreeOptions:
        given = {**(QUICK_TREES if self.quick else {}), **self.options.get(name, {})}
        try:
            return TreeOptions.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ShambaError(
                f'Model "{name}", option {problem["loc"][0]}: {problem["msg"].lower()}. '
                f"It takes {', '.join(TreeOptions.model_fields)}."
            ) from error
