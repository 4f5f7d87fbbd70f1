"""Pay-as-you-go accounts, day by day: a payment buys days, and a pump without any is locked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from shamba_deploy.simulator.farmers import OLDEST_LOAN_DAYS, TERM_DAYS, Farmers
from shamba_deploy.simulator.scenario import Flags, Ints, Scenario, Stream

_TOP_UP_DAYS = np.array([7, 7, 10, 14, 14, 30])
_HARVEST_TOP_UP_DAYS = 40
# Short of a default: those who go further are chosen by the scenario's signals.
_LONGEST_PAUSE_DAYS = 75


@dataclass(frozen=True)
class AccountDay:
    """One day of every account."""

    day: int
    paid_kes: Ints
    paid_at_s: Ints
    days_unpaid: Ints

    @property
    def locked(self) -> Flags:
        """Say which pumps are switched off for the day."""
        return self.days_unpaid > 0


def account_days(scenario: Scenario, farmers: Farmers) -> Iterator[AccountDay]:
    """Run the accounts from the oldest loan's first day, without end."""
    n = len(farmers)
    late_chance = 1 / (1 + np.exp(1.9 - 1.1 * farmers.unreliability))
    pause_chance = 0.009 * np.exp(0.7 * farmers.unreliability)
    days_bought = np.zeros(n, dtype=np.int64)
    days_unpaid = np.zeros(n, dtype=np.int64)
    paid_until = farmers.loan_day.copy()
    next_payment = farmers.loan_day.copy()
    for day in count(-OLDEST_LOAN_DAYS):
        owing = (day >= farmers.loan_day) & (days_bought < TERM_DAYS)
        stopped = (day >= farmers.stop_day) & (day < farmers.resume_day)
        payers = np.flatnonzero(owing & ~stopped & (day >= next_payment))
        size, lump, late, delay, pause, hour = scenario.random(Stream.PAYMENTS, day).random((6, n))[
            :, payers
        ]

        days = _TOP_UP_DAYS[(size * len(_TOP_UP_DAYS)).astype(int)]
        days[farmers.harvested_lately(day)[payers] & (lump < 0.5)] = _HARVEST_TOP_UP_DAYS
        days = np.minimum(days, TERM_DAYS - days_bought[payers])
        days_bought[payers] += days
        paid_until[payers] = np.maximum(paid_until[payers], day) + days

        wait = np.where(late < late_chance[payers], 1 + 9 * delay**2, 0)
        wait = np.where(pause < pause_chance[payers], 30 + (_LONGEST_PAUSE_DAYS - 30) * delay, wait)
        next_payment[payers] = paid_until[payers] + wait.astype(np.int64)

        days_unpaid = np.where(owing & (day >= paid_until), days_unpaid + 1, 0)
        paid_kes, paid_at_s = np.zeros((2, n), dtype=np.int64)
        paid_kes[payers] = days * farmers.daily_kes[payers]
        # Before sunrise, so that no pump runs on a day that has not yet been paid for.
        paid_at_s[payers] = scenario.midnight_s(day) + (5 + 1.5 * hour) * 3600
        yield AccountDay(day, paid_kes, paid_at_s, days_unpaid)
