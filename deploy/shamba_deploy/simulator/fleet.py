"""A simulated fleet as Arrow tables. The same scenario always gives the same tables."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from shamba_deploy.simulator import ledger
from shamba_deploy.simulator.farmers import draw_farmers
from shamba_deploy.simulator.fields import LONGEST_OUTAGE_DAYS, field_days
from shamba_deploy.simulator.scenario import Scenario
from shamba_deploy.simulator.sensors import readings_of


class Fleet:
    """Farms, pumps and loans that run on without end.

    Days count from 0 at the scenario's start. Any range of them, within the scenario's `days` or
    after, can be asked for alone and agrees with every other range.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.farmers = draw_farmers(scenario)
        self.devices = ledger.numbered("pump-", scenario.customers)

    def readings(self, first: int = 0, stop: int | None = None) -> pa.Table:
        """Give the readings taken on the days from `first` up to `stop`, whenever they arrive."""
        stop = self.scenario.days if stop is None else stop
        return pa.concat_tables(islice(self._days(first), stop - first))

    def arrivals(self, first: int = 0) -> Iterator[pa.Table]:
        """Give, for each day from `first` on, the readings that reach the lender on that day.

        A farm that is offline has none, and then its whole backlog.
        """
        earliest = max(0, first - LONGEST_OUTAGE_DAYS - 1)
        on_the_way: list[pa.Table] = []
        for day, taken in enumerate(self._days(earliest), start=earliest):
            pending = pa.concat_tables([*on_the_way, taken])
            arrived = pc.less(pending["known_at"], self.scenario.midnight(day + 1))
            on_the_way = [pending.filter(pc.invert(arrived)).combine_chunks()]
            if day >= first:
                yield pending.filter(arrived)

    def customers(self) -> pa.Table:
        """Give the customers and their survey answers."""
        return ledger.customers(self.scenario, self.farmers)

    def assignments(self) -> pa.Table:
        """Give who has each pump, and since when."""
        return ledger.assignments(self.scenario, self.farmers)

    def loans(self) -> pa.Table:
        """Give the loans."""
        return ledger.loans(self.scenario, self.farmers)

    def payments(self, first: int | None = None, stop: int | None = None) -> pa.Table:
        """Give the payments from day `first`, or from each loan's start, up to day `stop`."""
        stop = self.scenario.days if stop is None else stop
        return ledger.payments(self.scenario, self.farmers, first, stop)

    def labels(self) -> pa.Table:
        """Give each customer's label and its date.

        In a scenario of under 360 days the outcomes lie past its end: only a simulator knows them.
        """
        return ledger.labels(self.scenario, self.farmers)

    def _days(self, first: int) -> Iterator[pa.Table]:
        for field in islice(field_days(self.scenario, self.farmers), first, None):
            yield readings_of(self.scenario, self.farmers, field, self.devices)
