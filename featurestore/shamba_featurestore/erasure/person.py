"""Everything by which one person's rows can be told from others'."""

import json
import re
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.payments import PAYMENTS
from shamba_featurestore.calendar import Calendar
from shamba_featurestore.erasure.tombstones import Ids, Kind, Mask, Period, during
from shamba_featurestore.fleet.tables import GATEWAYS, fleet_engine
from shamba_featurestore.store import Store

# Rows are found by these columns, in whichever table has them.
KEYS = ("customer", "loan", "receipt", "device", "day", "t", "gateway", "form", "payload")


@dataclass(frozen=True)
class Person:
    """`others` are the other customers' periods with the same devices."""

    ids: dict[Kind, list[str]]
    periods: list[Period]
    others: pa.Table
    gateways: list[str]
    calendar: Calendar

    @classmethod
    def find(cls, store: Store, customer: str) -> Self:
        """Go by the book as it stands. What was once filed under them in error is not theirs."""
        assignments = read_assignments(store)
        is_theirs = pc.field("customer") == customer
        held = assignments.filter(is_theirs).select(Period._fields)
        others = assignments.filter(~is_theirs & pc.field("device").isin(held["device"]))

        plans = PLANS.read(store)
        loans = _distinct(plans.filter(is_theirs)["loan"])
        shared = _distinct(plans.filter(~is_theirs)["account"])
        accounts = sorted(set(_distinct(plans.filter(is_theirs)["account"])) - set(shared))
        names_them = pc.field("reference").isin([customer, *loans, *accounts])
        where = is_theirs | (pc.field("customer").is_null() & names_them)
        receipts = store.table(PAYMENTS.spec).read(["receipt"], where)["receipt"]
        payments = PAYMENTS.read(store, where=pc.field("receipt").isin(receipts)).filter(where)

        ids: dict[Kind, list[str]] = {
            "customer": [customer],
            "loan": loans,
            "account": accounts,
            "receipt": _distinct(payments["receipt"]),
        }
        periods = [Period(**row) for row in held.to_pylist()]
        gateways = _gateways_of(store, _distinct(held["device"]))
        return cls(ids, periods, others, gateways, store.calendar)

    @property
    def customer(self) -> str:
        return self.ids["customer"][0]

    @property
    def devices(self) -> list[str]:
        return sorted({period.device for period in self.periods})

    @property
    def last_held(self) -> list[str]:
        """The devices that nobody has had since, whose undated rows are therefore theirs."""
        begun = [(row["device"], row["start"] or date.min) for row in self.others.to_pylist()]
        return [
            period.device
            for period in self.periods
            if not any(d == period.device and day > (period.start or date.min) for d, day in begun)
        ]

    def rows(self, table: pa.Table) -> Mask:
        """Mark the person's rows in any table."""
        names = table.column_names
        theirs = np.zeros(len(table), bool)
        for kind, ids in self.ids.items():
            if kind in names and kind in KEYS:
                theirs |= _among(table[kind], ids)
        if "payload" in names:
            return theirs | self._messages(table)
        if "device" in names and ("day" in names or "t" in names):
            rows = np.flatnonzero(_among(table["device"], self.devices))
            dated = table.select(["device", "day" if "day" in names else "t"]).take(rows)
            days = dated["day"] if "day" in names else self.calendar.days_of(dated["t"])
            for device, start, end in self.periods:
                theirs[rows] |= _among(dated["device"], [device]) & during(days, start, end)
        elif "device" in names and "customer" not in names:
            theirs |= _among(table["device"], self.last_held)
        return theirs

    def _messages(self, rejects: pa.Table) -> Mask:
        """A reject's time is often the thing wrong with it, so it goes unless plainly another's."""
        of_device = _among(rejects["device"], self.devices)
        dated = np.flatnonzero(of_device & np.asarray(rejects["t"].is_valid(), bool))
        days = self.calendar.days_of(rejects["t"].take(dated))
        anothers = np.zeros(len(rejects), bool)
        anothers[dated] = owners(self.others, rejects["device"].take(dated), days).is_valid()

        unattributed = np.asarray(rejects["device"].is_null(), bool)
        # The compact form is compressed, so one that could not be decoded cannot be searched.
        opaque = _among(rejects["form"], ["compact"]) & _among(rejects["gateway"], self.gateways)
        named = _mentions(rejects["payload"], self.devices)
        return (of_device & ~anothers) | (unattributed & (named | opaque))


def _mentions(payloads: Ids, devices: list[str]) -> Mask:
    spellings = {text for d in devices for text in (d, json.dumps(d)[1:-1])}
    words = b"|".join(re.escape(text.encode()) for text in sorted(spellings))
    whole_word = re.compile(rb"(?<![\w-])(?:%s)(?![\w-])" % words)
    return np.array([bool(words and whole_word.search(p)) for p in payloads.to_pylist()], bool)


def _gateways_of(store: Store, devices: list[str]) -> list[str]:
    with fleet_engine(store).connect() as connection:
        enrolled = connection.execute(sa.select(GATEWAYS.c.gateway, GATEWAYS.c.devices)).all()
    return [
        gateway
        for gateway, patterns in enrolled
        if any(fnmatchcase(device, pattern) for device in devices for pattern in patterns)
    ]


def _among(column: Ids, ids: list[str]) -> Mask:
    return np.array(pc.is_in(column, pa.array(ids, pa.string())), bool)


def _distinct(column: Ids) -> list[str]:
    return sorted(pc.unique(column).drop_null().to_pylist())
