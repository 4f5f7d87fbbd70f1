"""Match payments to loans, and reversals to payments. What is not certain is held."""

import string
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore.book.facts import later, with_values
from shamba_featurestore.book.money import ZERO
from shamba_featurestore.book.payments import HELD, MATCHED, REVERSED

NO_REFERENCE = "it names no loan, account or customer"
NO_LOAN = "no loan has this reference"
SEVERAL_LOANS = "several loans have this reference"
NO_PAYMENT = "it reverses no payment of this amount in the book"

# For each kind of reference, the loan's columns that it may name. An earlier group wins.
_NAMES: dict[str, list[tuple[str, ...]]] = {
    "loan": [("loan",)],
    "customer": [("customer",)],
    "account": [("account",), ("loan", "customer")],
}


def match(payments: pa.Table, plans: pa.Table) -> pa.Table:
    """Fill in each payment's `loan`, `customer`, `status` and `reason`."""
    loans = plans.filter(plans["rescheduled_on"].is_null())
    is_credit = np.asarray(pc.greater(payments["amount"], ZERO))
    found = np.full(len(payments), -1)
    candidates = np.zeros(len(payments), np.int64)
    for kind, groups in _NAMES.items():
        of_kind = np.asarray(pc.equal(payments["reference_kind"], kind).fill_null(False))
        for columns in groups:
            for loosely in (False, True):
                rows = np.flatnonzero(of_kind & is_credit & (candidates == 0))
                if len(rows):
                    sought = payments.select(["reference", "day"]).take(rows)
                    found[rows], candidates[rows] = _search(sought, loans, columns, loosely)

    loan = loans.select(["loan", "customer"]).take(pa.array(found, mask=found < 0))
    why = np.select(
        [~is_credit, np.asarray(payments["reference"].is_null()), candidates > 0], [0, 1, 2], 3
    )
    reasons = pa.array([NO_PAYMENT, NO_REFERENCE, SEVERAL_LOANS, NO_LOAN])
    return with_values(
        payments,
        loan=loan["loan"],
        customer=loan["customer"],
        status=pc.if_else(found < 0, HELD, MATCHED),
        reason=reasons.take(pa.array(why, mask=found >= 0)),
    )


def match_again(held: pa.Table, plans: pa.Table) -> pa.Table:
    """Give new versions of the held payments that loans imported since have explained."""
    matched = match(held, plans).filter(pc.field("status") == MATCHED)
    loans = plans.filter(plans["rescheduled_on"].is_null())
    loan_known = loans["known_at"].take(pc.index_in(matched["loan"], loans["loan"]))
    return with_values(matched, known_at=later(matched["known_at"], loan_known), revises=True)


def pair_reversals(payments: pa.Table) -> pa.Table:
    """Give new versions of each held reversal and of the payment that it undoes in full."""
    reversals = payments.filter((pc.field("status") == HELD) & pc.field("reverses").is_valid())
    undone = payments.take(pc.index_in(reversals["reverses"], payments["receipt"]))
    first_for_it = np.asarray(pc.index_in(reversals["reverses"], reversals["reverses"]))
    paired = pc.and_(
        pc.and_(
            pc.equal(pc.negate(reversals["amount"]), undone["amount"]),
            pc.not_equal(undone["status"], REVERSED),
        ),
        first_for_it == np.arange(len(reversals)),
    )
    reversals, undone = reversals.filter(paired), undone.filter(paired)
    shared = {name: undone[name] for name in ("loan", "customer")}
    shared["known_at"] = later(reversals["known_at"], undone["known_at"])
    return pa.concat_tables(
        with_values(rows, **shared, status=REVERSED, reason=None, revises=True)
        for rows in (undone, reversals)
    )


def suggest(references: Iterable[str | None], plans: pa.Table) -> list[list[str]]:
    """Give, for each reference, the loans that it would name but for one slip of the finger."""
    loans_by_name: dict[str, set[str]] = {}
    for column in ("account", "loan", "customer"):
        for name, loan in zip(
            loose(plans[column]).to_pylist(), plans["loan"].to_pylist(), strict=True
        ):
            loans_by_name.setdefault(name, set()).add(loan)
    suggestions = []
    for typed in loose(pa.array(references, pa.string())).to_pylist():
        names = {typed} if typed in loans_by_name else _slips(typed or "")
        found = (loans_by_name.get(name, set()) for name in names if name)
        suggestions.append(sorted(set().union(*found)))
    return suggestions


def _search(
    sought: pa.Table, loans: pa.Table, columns: tuple[str, ...], loosely: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give each payment's one loan or -1, and its number of candidates."""
    spell = loose if loosely else lambda names: names
    names = pa.concat_tables(
        pa.table({"name": spell(loans[c]), "loan": np.arange(len(loans)), "start": loans["start"]})
        for c in columns
    )
    names = names.group_by(names.column_names).aggregate([])
    payments = {"name": spell(sought["reference"]), "payment": np.arange(len(sought))}
    pairs = pa.table({**payments, "day": sought["day"]}).join(names, "name", join_type="inner")
    payment, loan = np.asarray(pairs["payment"]), np.asarray(pairs["loan"])
    begun = np.asarray(pc.less_equal(pairs["start"], pairs["day"]), bool)
    candidates = np.bincount(payment, minlength=len(sought))
    running = np.bincount(payment[begun], minlength=len(sought))
    certain = (candidates[payment] == 1) | (begun & (running[payment] == 1))
    found = np.full(len(sought), -1)
    found[payment[certain]] = loan[certain]
    return found, candidates


def loose(names: pa.Array) -> pa.Array:
    """Ignore what people vary when they type on a phone: case, spaces and punctuation."""
    return pc.replace_substring_regex(pc.utf8_upper(names), r"[\s\-_./#]", "")


def _slips(typed: str) -> set[str]:
    keys = ["", *string.digits, *string.ascii_uppercase]
    cuts = [(typed[:i], typed[i:]) for i in range(len(typed) + 1)]
    swapped = {left + right[1::-1] + right[2:] for left, right in cuts}
    return swapped | {
        left + key + right[n:] for left, right in cuts for key in keys for n in (0, 1)
    }
