"""Score one application, with reasons. Needs neither scikit-learn, LightGBM nor torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shamba_featurestore.errors import ShambaError
from shamba_models.bundle import Bundle
from shamba_models.graphs.runtime import Session
from shamba_models.tabular.fields import Coded, Field, Floats, code, code_column, unreadable
from shamba_models.tabular.manifest import ApplicantManifest

Answer = str | float | bool | None

TYPICAL_VALUES = 11
_MOST_REASONS = 5
_SLIGHT = 0.02
_LONGEST_ANSWER = 1000
_EXAMPLES = {"number": "1250.5", "date": "2026-03-01"}


@dataclass(frozen=True)
class Reason:
    field: str
    text: str
    effect: float
    """How far this answer moves the log odds of default, against typical answers."""


@dataclass(frozen=True)
class ApplicationScore:
    probability: float
    approve: bool
    cut_off: float
    model: str
    simulated: bool
    reasons: list[Reason]
    """Strongest first. For a decline, those that raise the risk come before any that lower it."""
    missing: list[str]
    """The model's fields that were not answered, which itself moves the score."""
    ignored: list[str]
    """Fields sent that the model does not use, such as protected or misspelt ones."""


class ApplicationScorer:
    """A registered applicant model, loaded. Safe to share between threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest_as(ApplicantManifest)
        self.fields = self.manifest.fields
        self._session = Session(bundle.graph)
        self._typical = np.array(self.manifest.typical, np.float32)

    def score(self, answers: Mapping[str, Answer]) -> ApplicationScore:
        """Score a form, given as answers by field name."""
        names = [field.name for field in self.fields]
        if not any(name in answers for name in names):
            raise ShambaError(
                f"The application has none of the model's fields. Give any of: {', '.join(names)}."
            )
        coded = np.array([_code(field, answers.get(field.name)) for field in self.fields], "f4")
        probability = float(self.probabilities(coded[None])[0])
        return ApplicationScore(
            probability=probability,
            approve=probability < self.manifest.cut_off,
            cut_off=self.manifest.cut_off,
            model=self.manifest.id,
            simulated=self.manifest.simulated,
            reasons=self._reasons(coded, probability),
            missing=[name for name, value in zip(names, coded, strict=True) if np.isnan(value)],
            ignored=[name for name in answers if name not in names],
        )

    def score_table(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give `probability`, `approve` and the three strongest `reasons` for each row."""
        coded = self.code(frame)
        probabilities = self.probabilities(coded)
        reasons = [
            ". ".join(reason.text for reason in self._reasons(row, probability)[:3])
            for row, probability in zip(coded, probabilities, strict=True)
        ]
        approve = probabilities < self.manifest.cut_off
        columns = {"probability": probabilities, "approve": approve, "reasons": reasons}
        return pd.DataFrame(columns, index=frame.index)

    def code(self, frame: pd.DataFrame) -> Coded:
        """Code many rows, and refuse a cell that would silently count as missing."""
        coded = code(frame, self.fields)
        for field in self.fields:
            _require_readable(field, frame[field.name])
        return coded

    def probabilities(self, coded: Coded) -> Floats:
        """Give each coded row's probability of default."""
        answers = self._session.run({"fields": coded}, batch_size=512)
        return answers["probabilities"][:, 1].astype(np.float64)

    def _reasons(self, coded: Coded, probability: float) -> list[Reason]:
        effects = self._effects(coded, probability)
        softens_a_decline = (effects < 0) & (probability >= self.manifest.cut_off)
        order = np.lexsort((-np.abs(effects), softens_a_decline))
        return [
            _reason(self.fields[i], coded[i], self._typical[i], float(effects[i]))
            for i in order[np.abs(effects[order]) >= _SLIGHT][:_MOST_REASONS]
        ]

    def _effects(self, coded: Coded, probability: float) -> Floats:
        """Ask the model itself what it would say if each answer, in turn, were a typical one."""
        count = len(self.fields)
        changed = np.tile(coded, (count, self._typical.shape[1], 1))
        changed[np.arange(count), :, np.arange(count)] = self._typical
        otherwise = _log_odds(self.probabilities(changed.reshape(-1, count))).reshape(count, -1)
        return np.asarray(_log_odds(np.array(probability)) - otherwise.mean(axis=1))


def typical_values(coded: Coded) -> list[list[float | None]]:
    """Summarise training rows for `ApplicantManifest.typical`."""
    places = ((np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES * len(coded)).astype(int)
    quantiles = np.sort(coded, axis=0)[places].T.tolist()
    return [[None if math.isnan(value) else value for value in row] for row in quantiles]


def _code(field: Field, answer: Answer) -> float:
    if answer is None:
        return math.nan
    if isinstance(answer, float) and math.isinf(answer):
        raise ShambaError(f"Application, {field.name}: {answer} is not an answer. Leave it out.")
    if len(str(answer)) > _LONGEST_ANSWER:
        raise ShambaError(
            f"Application, {field.name}: an answer has at most {_LONGEST_ANSWER:,} characters."
        )
    if isinstance(answer, bool) and {"yes", "no"} & set(field.levels):
        answer = "yes" if answer else "no"
    column = pd.Series([answer])
    value = float(code_column(field, column)[0])
    if math.isnan(value):
        _require_readable(field, column)
    return value


def _require_readable(field: Field, column: pd.Series) -> None:
    if words := unreadable(field, column):
        raise ShambaError(
            f"Application, {field.name}: {words[0]!r} is not a {field.kind}. "
            f"Write it like {_EXAMPLES[field.kind]}, or leave it empty if it is not known."
        )


def _reason(field: Field, value: float, typical: Coded, effect: float) -> Reason:
    fact = f"{field.name.replace('_', ' ')} is {field.show(value)}"
    given = typical[~np.isnan(typical)]
    if field.kind != "category" and len(given) and not np.isnan(value):
        middle = field.show(float(np.median(given)))
        span = f"{field.show(given.min())} to {field.show(given.max())}"
        fact += f" (typically {span if middle == field.show(value) else middle})"
    direction = "raises" if effect > 0 else "lowers"
    return Reason(field.name, f"{fact[:1].upper()}{fact[1:]}, which {direction} the risk", effect)


def _log_odds(probabilities: Floats) -> Floats:
    safe = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.log(safe / (1 - safe))
