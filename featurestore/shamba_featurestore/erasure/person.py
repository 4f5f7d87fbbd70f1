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

from shamba_featurestore.book.assignments import EARLIEST, owners, read_assignments
from shamba_featurestore.book.customers import CONTACTS
from shamba_featurestore.book.facts import day_numbers
from shamba_featurestore.book.loans import PLANS
from shamba_featurestore.book.matching import loose
from shamba_featurestore.book.payments import payments_where
from shamba_featurestore.calendar import Calendar, day_number
from shamba_featurestore.erasure.tombstones import Ids, Kind, Mask, Period, during
from shamba_featurestore.fleet.tables import GATEWAYS, fleet_engine
from shamba_featurestore.selection import one_of
from shamba_featurestore.store import Store

# Rows are found by these columns, in whichever table has them.
KEYS = ("customer", "loan", "receipt", "device", "start", "day", "t", "gateway", "form", "payload")


@dataclass(frozen=True)
class Person:
    """`others` are the other customers' periods with the same devices."""

    ids: dict[Kind, list[str]]
    contacts: list[str]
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
        others = assignments.filter(~is_theirs & one_of("device", held["device"]))

        plans = PLANS.read(store)
        loans = _distinct(plans.filter(is_theirs)["loan"])
        accounts = set(_distinct(plans.filter(is_theirs)["account"]))
        accounts -= set(_distinct(plans.filter(~is_theirs)["account"]))
        references = _distinct(loose(pa.array([customer, *loans, *accounts])))
        identifying = is_theirs & pc.field("field").isin(["name", "phone"])
        contacts = _distinct(store.table(CONTACTS.spec).read(["value"], identifying)["value"])
        ids: dict[Kind, list[str]] = {
            "customer": [customer],
            "loan": loans,
            "reference": references,
            "receipt": _receipts(store, customer, [*references, *contacts]),
        }
        periods = [Period(**row) for row in held.to_pylist()]
        gateways = _gateways_of(store, _distinct(held["device"]))
        return cls(ids, contacts, periods, others, gateways, store.calendar)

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
        elif "device" in names and "start" in names:
            # Else a version that gave the device to someone else in error would count again.
            starts = day_numbers(table["start"], null=EARLIEST)
            for device, start, _ in self.periods:
                same_start = starts == (day_number(start) if start else EARLIEST)
                theirs |= _among(table["device"], [device]) & same_start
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
        search = whole_words(self.devices).search
        named = np.zeros(len(rejects), bool)
        named[unattributed] = [
            bool(search(payload)) for payload in rejects["payload"].filter(unattributed).to_pylist()
        ]
        return np.asarray((of_device & ~anothers) | (unattributed & (named | opaque)))


def whole_words(words: list[str]) -> re.Pattern[bytes]:
    """Match any of some words, as they are or as JSON escapes them. With no words, nothing."""
    spellings = {text for word in words for text in (word, json.dumps(word)[1:-1])}
    either = b"|".join(re.escape(text.encode()) for text in sorted(spellings)) or b"(?!)"
    return re.compile(rb"(?<![\w-])(?:%s)(?![\w-])" % either)


def _receipts(store: Store, customer: str, names: list[str]) -> list[str]:
    """List a customer's payments, and those credited to nobody that give one of their names."""
    is_theirs, is_nobodys = pc.field("customer") == customer, pc.field("customer").is_null()
    payments = payments_where(store, is_theirs | is_nobodys)
    typed = _among(loose(payments["reference"]), _distinct(loose(pa.array(names))))
    return _distinct(payments["receipt"].filter(typed | _among(payments["customer"], [customer])))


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
