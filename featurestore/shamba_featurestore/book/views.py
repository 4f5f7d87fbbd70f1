"""The book as SQL views: each one's meaning, and the function that gives its rows."""

from collections.abc import Callable
from datetime import timedelta

import pyarrow as pa

from shamba_featurestore.book.assignments import read_assignments
from shamba_featurestore.book.customers import read_contacts, read_survey
from shamba_featurestore.book.labels import read_labels
from shamba_featurestore.book.loans import read_loans
from shamba_featurestore.book.locks import lock_periods
from shamba_featurestore.book.payments import PAYMENTS
from shamba_featurestore.book.standing import loan_standing
from shamba_featurestore.store import Store

BOOK_VIEWS: dict[str, tuple[str, Callable[[Store], pa.Table]]] = {
    "customers": ("Each customer's region and survey answers", read_survey),
    "contacts": ("Names, phones and whatever else identifies a person", read_contacts),
    "assignments": ("Who had each device, from `start` up to `end`", read_assignments),
    "loans": ("Each loan's first terms, and those of each rescheduling", read_loans),
    "payments": ("Every payment, with its status", PAYMENTS.read),
    "loan_standing": (
        "Each loan's arrears, balance and lock today",
        lambda store: loan_standing(store, store.today() + timedelta(days=1)),
    ),
    "lock_periods": ("The days on which pay-as-you-go loans were unpaid", lock_periods),
    "labels": ("The labels in use", read_labels),
}
