"""Score someone who has no pump yet, by their application form."""

from collections.abc import Mapping

from shamba_featurestore import Store
from shamba_models.registry import Registry
from shamba_models.tabular.scorer import Answer, ApplicationScorer
from shamba_scoring.errors import ConflictError
from shamba_scoring.policy import Policy
from shamba_scoring.scores import Reason, Score

Form = Mapping[str, Answer]


class Applications:
    """Follows the registry's live applicant model."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy, self._registry = store, policy, Registry(store)
        self._scorer: ApplicationScorer | None = None

    def scorer(self) -> ApplicationScorer:
        if (bundle := self._registry.live("applicant")) is None:
            raise ConflictError(
                "No applicant model is live. Train one with `shamba credit train --promote`."
            )
        if (scorer := self._scorer) is None or scorer.manifest.id != bundle.manifest.id:
            self._scorer = scorer = ApplicationScorer(bundle)
        return scorer

    def score(self, applicant: str, form: Form) -> tuple[Score, dict[str, Answer]]:
        """Give a score that the policy can advise on, and the answers that the model read."""
        scorer = self.scorer()
        found = scorer.score(form)
        score = Score(
            applicant,
            "ok",
            probability=found.probability,
            band=self._policy.band(found.probability),
            model=found.model,
            simulated=found.simulated,
            scored_at=self._store.now(),
            reasons=tuple(Reason(reason.text, reason.effect) for reason in found.reasons),
        )
        return score, {field.name: form.get(field.name) for field in scorer.fields}
