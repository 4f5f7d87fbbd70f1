import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from shamba_models import backtest
from shamba_models.backtesting.planner import plan_exploration
from shamba_models.exploration import Exploration, approval_probability, draw

ON = Exploration(loss_budget=0.05, salt="a secret")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    risks=st.lists(st.floats(0, 1), min_size=2, max_size=20),
    cut_off=st.floats(0, 1),
    budget=st.floats(1e-4, 0.5),
)
def test_the_safe_are_approved_and_chances_fall_with_risk_but_never_to_zero(risks, cut_off, budget):
    risks = np.sort(risks)
    chances = approval_probability(risks, cut_off=cut_off, loss_budget=budget)
    assert ((chances == 1) == (risks < cut_off)).all()
    assert (np.diff(chances) <= 0).all()
    assert chances.min() > 0
    assert ((chances * risks)[risks >= cut_off] <= budget * (1 + 1e-9)).all()


def test_exploration_is_off_until_turned_on():
    draws = [draw(f"c-{n}", 0.3, cut_off=0.2, exploration=Exploration()) for n in range(500)]
    assert {(d.approved, d.propensity) for d in draws} == {(False, 0.0)}
    assert draw("c-1", 0.1, cut_off=0.2, exploration=Exploration()).approved


def test_it_cannot_be_turned_on_without_a_salt():
    with pytest.raises(ValidationError, match="no salt"):
        Exploration(loss_budget=0.01)


def test_draws_come_up_as_often_as_the_logged_propensity_says():
    draws = [draw(f"c-{n}", 0.5, cut_off=0.2, exploration=ON) for n in range(4000)]
    assert draws[0].propensity == pytest.approx(0.1)
    assert np.mean([d.explored for d in draws]) == pytest.approx(0.1, abs=0.015)


def test_asking_again_is_no_second_chance():
    def drawn(risk, exploration=ON):
        applicants = map(str, range(1000))
        return {
            a for a in applicants if draw(a, risk, cut_off=0.2, exploration=exploration).approved
        }

    assert drawn(0.5) == drawn(0.5)
    assert drawn(0.51) <= drawn(0.5)
    assert drawn(0.5) != drawn(0.5, Exploration(loss_budget=0.05, salt="another"))


def test_the_planner_foretells_the_cost_and_the_margin():
    random = np.random.default_rng(0)
    risk = random.beta(2, 8, 6000)
    defaulted = random.random(6000) < risk
    (level,) = plan_exploration(risk, cut_off=0.25, amounts=np.full(6000, 100), budgets=[0.05])
    propensity = approval_probability(risk, cut_off=0.25, loss_budget=0.05)
    declined = propensity < 1
    # A new model that swaps in a third of the declined, as the planner assumes.
    new = np.where(declined, random.random(6000) > 1 / 3, random.random(6000) * 0.5 + 0.1)

    losses, rates = [], []
    for _ in range(60):
        lent = random.random(6000) < propensity
        frame = pd.DataFrame({"probability": new, "propensity": propensity})
        frame["defaulted"] = np.where(lent, defaulted, np.nan)
        losses.append(100 * defaulted[lent & declined].sum())
        rates.append(backtest(frame, 1 - declined.mean(), estimator="doubly_robust").default_rate)
    assert np.mean(losses) == pytest.approx(level.expected_loss, rel=0.1)
    assert 1.96 * np.std(rates) == pytest.approx(level.margin, rel=0.25)
