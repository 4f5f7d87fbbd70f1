"""M-Pesa paybill statements, where payments lie among charges, withdrawals and failures."""

from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from shamba_featurestore.book.money import ZERO, amounts, cents, total
from shamba_featurestore.files import Column, Rows
from shamba_featurestore.files.rows import ROW, as_mask
from shamba_featurestore.imports.merging import BookImport

COLUMNS = (
    Column("paid_in", "money"),
    Column("withdrawn", "money"),
    Column("balance", "money"),
    Column("details"),
    Column("reason_type"),
    Column("linked", "id", headers=("linked transaction id",)),
)


def payments_in(job: BookImport, rows: Rows) -> tuple[Rows, dict[str, Decimal]]:
    """Keep a statement's payments and reversals. Give the sums that reconcile them with it."""
    rows = rows.refuse(
        pc.field("paid_in") < ZERO, "Paid In is below 0. Export the statement again."
    )
    rows = rows.refuse(
        pc.field("paid_in").is_null() & pc.field("withdrawn").is_null(),
        "it has no amount, paid in or withdrawn. Export the statement again.",
    )
    table = rows.table
    net = cents(table["paid_in"]) - np.abs(cents(table["withdrawn"]))
    _check_balances(rows, net)

    # A payer's name and account follow the first words of Details, and can hold any word.
    opening_words = pc.replace_substring_regex(table["details"], r"(?i) (from|to|by|-) .*", "")
    kind = pc.binary_join_element_wise(
        table["reason_type"].fill_null(""), opening_words.fill_null(""), " "
    )
    is_charge, is_reversal = (
        as_mask(pc.match_substring_regex(kind, word, ignore_case=True))
        for word in (r"\bcharges?\b", r"\brevers")
    )
    # A charge may be described on the payment's own row, so money in is a payment unless reversed.
    is_ours = np.where(net > 0, ~(is_charge & is_reversal), (net < 0) & is_reversal & ~is_charge)
    in_details = pc.struct_field(pc.extract_regex(table["details"], r"Acc\.\s*(?P<a>\S.*)$"), "a")
    rows = rows.with_columns(
        amount=amounts(net),
        account=pc.coalesce(table["account"], in_details),
        reverses=pc.if_else(net < 0, table["linked"], None),
    )
    sums = {
        "statement": total(amounts(net)),
        "charges_and_transfers": total(amounts(net[~is_ours])),
    }
    return job.leave_out(rows, ~is_ours, "charges_and_transfers"), sums


def _check_balances(rows: Rows, net: np.ndarray) -> None:
    """Each row starts from the balance that another leaves, in whatever order they are listed."""
    if rows.table["balance"].null_count or not len(net):
        return
    after = cents(rows.table["balance"])
    unexplained = Counter((after - net).tolist()) - Counter(after.tolist())
    if (jumps := unexplained.total() - 1) > 0:  # one is the opening balance
        suspects = rows.table.filter(np.isin(after - net, list(unexplained))).sort_by("paid_at")
        rows.notes.append(
            f"The running balance jumps near row {suspects[ROW][1]} (jumps in all: {jumps}). "
            "The statement may lack rows: export that period again."
        )
