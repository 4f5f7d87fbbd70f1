"""Approval rates, error rates and calibration by group, with intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from shamba_featurestore.errors import ShambaError, needs_extra
from shamba_models.backtesting.groups import add
from shamba_models.evaluation.estimates import Estimate
from shamba_models.evaluation.groups import proportion
from shamba_models.tabular.fields import Floats, as_frame, plain_text

FOUR_FIFTHS = 0.8
SMALL_GROUP = 30
_MOST_GROUPS = 12


@dataclass(frozen=True)
class GroupRates:
    """A rate is None where the group has nobody to measure it on."""

    group: str
    applicants: int
    approved: Estimate
    good_payers_declined: Estimate | None
    defaulters_approved: Estimate | None
    predicted_default_rate: float | None
    default_rate: Estimate | None


@dataclass(frozen=True)
class Audit:
    """One field's groups. The two ratios and the findings leave out groups under `SMALL_GROUP`."""

    field: str
    groups: list[GroupRates]
    approval_ratio: float | None
    """The lowest approval rate over the highest (demographic parity)."""
    error_gap: float | None
    """The widest gap between groups in either error rate (equalised odds)."""
    findings: list[str]
    """Differences that the intervals do not put down to chance."""


def audit_fairness(
    groups: pd.DataFrame, probabilities: ArrayLike, labels: ArrayLike, *, cut_off: float
) -> list[Audit]:
    """Audit approving below `cut_off`, by each column of `groups`. A label is NaN where unknown."""
    frame = as_frame(groups).reset_index(drop=True)
    risk, y = np.asarray(probabilities, float), np.asarray(labels, float)
    require_groups(frame)
    if not len(frame) == len(risk) == len(y) or not ((risk >= 0) & (risk <= 1)).all():
        raise ShambaError("Fairness: give each applicant a label and a probability from 0 to 1.")
    return [
        _audit(str(name), _name_groups(column), risk, y, cut_off) for name, column in frame.items()
    ]


def require_groups(groups: pd.DataFrame) -> None:
    if not groups.shape[1]:
        raise ShambaError("Fairness: there is no field to audit by. Name one with --protected.")


def _audit(field: str, names: pd.Series, risk: Floats, y: Floats, cut_off: float) -> Audit:
    with needs_extra("credit"):
        from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference

    approved, known = risk < cut_off, ~np.isnan(y)
    groups = []
    for name in names.cat.remove_unused_categories().cat.categories:
        member = (names == name).to_numpy()
        groups.append(
            GroupRates(
                group=name,
                applicants=int(member.sum()),
                approved=proportion(approved[member], np.flatnonzero(member)),
                good_payers_declined=_share(~approved, among=member & (y == 0)),
                defaulters_approved=_share(approved, among=member & (y == 1)),
                predicted_default_rate=float(risk[member & known].mean())
                if (member & known).any()
                else None,
                default_rate=_share(y == 1, among=member & known),
            )
        )

    large = [group for group in groups if group.applicants >= SMALL_GROUP]
    counted = names.isin([group.group for group in large]).to_numpy()
    judged = [g.group for g in large if g.good_payers_declined and g.defaulters_approved]
    rows, text = names.isin(judged).to_numpy() & known, names.to_numpy(str)
    ratio = gap = None
    if len(large) > 1 and approved[counted].any():
        chosen = approved[counted]
        ratio = float(demographic_parity_ratio(chosen, chosen, sensitive_features=text[counted]))
    if len(judged) > 1:
        repaid = y[rows] == 0
        gap = float(
            equalized_odds_difference(repaid, approved[rows], sensitive_features=text[rows])
        )
    return Audit(field, groups, ratio, gap, _findings(field, large))


def _share(hits: NDArray[np.bool_], among: NDArray[np.bool_]) -> Estimate | None:
    return proportion(hits[among], np.flatnonzero(among)) if among.any() else None


def _findings(field: str, groups: list[GroupRates]) -> list[str]:
    findings = []
    # Every pair is compared twice and every group once, so luck gets that many tries (Bonferroni).
    caution = float(ndtri(0.025 / max(len(groups), 1) ** 2) / ndtri(0.025))
    approvals = {group.group: _widened(group.approved, caution) for group in groups}
    pair = _widest(approvals)
    if pair and approvals[pair[0]].value < FOUR_FIFTHS * approvals[pair[1]].value:
        findings.append(
            f"{field}: {_contrast('the approval rate', approvals, pair)}, under four fifths."
        )
    wronged = {
        g.group: _widened(g.good_payers_declined, caution) for g in groups if g.good_payers_declined
    }
    if pair := _widest(wronged):
        findings.append(
            f"{field}: {_contrast('the share of good payers declined', wronged, pair[::-1])}."
        )
    for group in groups:
        seen = group.default_rate and _widened(group.default_rate, caution)
        predicted = group.predicted_default_rate
        if seen and predicted is not None and not seen.low <= predicted <= seen.high:
            findings.append(
                f'{field}: for "{group.group}" the model predicts {predicted:.1%} defaults, '
                f"but {seen.value:.1%} defaulted."
            )
    return findings


def _widened(rate: Estimate, times: float) -> Estimate:
    return Estimate(
        rate.value, *(rate.value + times * (end - rate.value) for end in (rate.low, rate.high))
    )


def _widest(rates: dict[str, Estimate]) -> tuple[str, str] | None:
    """Give the lowest and the highest group, if their difference is clearly above zero."""
    if len(rates) < 2:
        return None
    lowest, *_, highest = sorted(rates, key=lambda group: rates[group].value)
    return (lowest, highest) if add([(1, rates[highest]), (-1, rates[lowest])]).low > 0 else None


def _contrast(what: str, rates: dict[str, Estimate], pair: tuple[str, str]) -> str:
    first, second = (f'{rates[group].value:.0%} for "{group}"' for group in pair)
    return f"{what} is {first} against {second}"


def _name_groups(column: pd.Series) -> pd.Series:
    """Put a number such as age, or a date of birth, in quarters. Pool the rarest of many levels."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.dt.year
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > _MOST_GROUPS:
        quarters = column.groupby(pd.qcut(column, 4, duplicates="drop"), observed=True)
        lowest, highest = quarters.transform("min"), quarters.transform("max")
        text = plain_text(lowest) + " to " + plain_text(highest)
        order = list(text[column.sort_values().index].dropna().unique())
    else:
        text = plain_text(column)
        order = sorted(text.value_counts().index[:_MOST_GROUPS])
        text = text.where(text.isin(order) | text.isna(), "any other")
    levels = dict.fromkeys([*order, "any other", "not given"])
    return text.fillna("not given").astype(pd.CategoricalDtype(list(levels)))
