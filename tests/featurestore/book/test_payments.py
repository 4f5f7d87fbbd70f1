"""Every cent of a statement ends up in one place, however often it is imported."""

from datetime import date
from decimal import Decimal

import pytest

from shamba_featurestore.book.loans import read_loans
from shamba_featurestore.book.matching import suggest
from shamba_featurestore.book.payments import dismiss, read_held, read_payments, resolve
from shamba_featurestore.book.standing import loan_standing
from shamba_featurestore.errors import ShambaError

LOANS = """
    loan,customer,account,kind,start,instalment,financed
    L-1,amina,SP1001,paygo,2026-01-01,100,36000
    L-2,baraka,SP2044,paygo,2026-01-01,100,36000
    L-3,baraka,,paygo,2026-03-01,50,5000"""

HEAD = """Account Holder:,Sun Pumps Ltd
Short Code:,555000
Time Period:,From 01-02-2026,To 12-02-2026

Receipt No.,Completion Time,Initiation Time,Details,Transaction Status,Paid In,Withdrawn,\
Balance,Balance Confirmed,Reason Type,Other Party Info,Linked Transaction ID,A/C No.
"""
PAYER = "2547****678 - AMINA"
ROWS = [  # newest first
    "RF,09-02-2026 10:00:00,,Withdrawal to bank,Completed,,-1000.00,737.75,true,Transfer,,,",
    "RE,08-02-2026 10:00:00,,Reversal,Completed,,-700.00,1737.75,true,Pay Bill Reversal,,RD,",
    f"RD,05-02-2026 10:00:00,,Pay Bill,Completed,700.00,,2437.75,true,Pay Bill,{PAYER},,SP1001",
    f"RC,04-02-2026 10:00:00,,Pay Bill,COMPLETED.,500.25,,1737.75,true,Pay Bill,{PAYER},,SP1010",
    f"RB,03-02-2026 10:00:00,,Pay Bill,Failed,900.00,,,true,Pay Bill,{PAYER},,SP1001",
    "RA,02-02-2026 23:30:00,,Pay Bill Charge,Completed,,-12.50,1237.50,true,Pay Bill,,,sp 1001",
    'RA,02-02-2026 23:30:00,,Pay Bill,Completed,"1,250.00",,"1,250.00",true,Pay Bill,,,sp 1001',
]


def statement(rows):
    return HEAD + "\n".join(rows)


def paid(book, as_of=date(2026, 12, 2)):
    loans = loan_standing(book.store, as_of).to_pylist()
    return {loan["loan"]: loan["paid"] for loan in loans if loan["paid"]}


def statuses(book):
    return {p["receipt"]: p["status"] for p in read_payments(book.store).to_pylist()}


def test_a_statement_reconciles_to_the_cent(book):
    book.add("loans", LOANS)
    report = book.add("payments", statement(ROWS))

    assert report.money == {
        "statement": Decimal("737.75"),
        "charges_and_transfers": Decimal("-1012.50"),
        "matched": Decimal("1250.00"),
        "held": Decimal("500.25"),
        "reversed": 0,
        "dismissed": 0,
        "left_out": 0,
    }
    assert sum(report.counts.values()) == len(ROWS)
    assert statuses(book) == {"RA": "matched", "RC": "held", "RD": "reversed", "RE": "reversed"}
    assert read_payments(book.store, ["amina"])["day"][0].as_py() == date(2026, 2, 2)
    assert not any("balance" in note for note in report.notes)


@pytest.mark.parametrize("parts", [(ROWS[2:], ROWS[:4]), (ROWS[:2], ROWS[1:])])
def test_overlapping_statements_in_any_order_count_each_payment_once(book, parts):
    book.add("loans", LOANS)
    for part in parts:
        book.add("payments", statement(part))
    before = book.store.cut_off()
    book.add("payments", statement(ROWS))
    book.add("loans", LOANS)

    assert book.store.cut_off() == before
    assert paid(book) == {"L-1": 1250}
    assert paid(book, date(2026, 2, 7)) == {"L-1": 1950}  # the reversal was not yet known


def test_a_gap_in_the_running_balance_is_pointed_out(book):
    report = book.add("payments", statement(ROWS[:3] + ROWS[4:]))
    assert any("balance jumps near row 8" in note for note in report.notes)


def test_a_held_payment_is_resolved_without_rewriting_the_past(book):
    book.add("loans", LOANS)
    book.add("payments", statement(ROWS))
    held = read_held(book.store)
    assert suggest(held["reference"].to_pylist(), read_loans(book.store)) == [["L-1"]]

    resolve(book.store, ["RC"], "L-1")
    book.add("payments", statement(ROWS))

    assert len(read_held(book.store)) == 0
    assert paid(book) == {"L-1": Decimal("1750.25")}
    assert paid(book, date(2026, 6, 1)) == {"L-1": 1250}

    resolve(book.store, ["RC"], "L-2")
    assert read_payments(book.store, ["amina"])["receipt"].to_pylist() == ["RA", "RD", "RE"]
    assert loan_standing(book.store, date(2026, 12, 2), ["amina"])["paid"][0].as_py() == 1250
    dismiss(book.store, ["RC"], "refunded")
    assert paid(book) == {"L-1": 1250}


@pytest.mark.parametrize(
    ("receipt", "loan", "cause"),
    [("RC", "L-9", "no loan"), ("RZ", "L-1", "no payment"), ("RD", "L-1", "was reversed")],
)
def test_a_wrong_resolution_is_refused(book, receipt, loan, cause):
    book.add("loans", LOANS)
    book.add("payments", statement(ROWS))
    with pytest.raises(ShambaError, match=cause):
        resolve(book.store, [receipt], loan)


def test_payments_imported_before_their_loans_are_matched_when_those_come(book):
    book.add("payments", statement(ROWS))
    book.add("loans", LOANS)
    assert paid(book, date(2026, 3, 1)) == {"L-1": 1250}


def test_a_payment_by_a_customer_with_two_running_loans_is_held(book):
    book.add("loans", LOANS)
    book.add(
        "payments", "receipt,customer,date,amount\nA,baraka,2026-02-01,10\nB,baraka,2026-04-01,20"
    )
    assert paid(book) == {"L-2": 10}
    assert read_held(book.store)["reason"].to_pylist() == ["several loans have this reference"]


def test_equal_payments_without_receipts_count_twice_but_a_repeated_file_does_not(book):
    book.add("loans", LOANS)
    for _ in range(2):
        book.add("payments", "loan,date,amount\n" + "L-1,2026-02-01,0.10\n" * 3)
    assert paid(book) == {"L-1": Decimal("0.30")}


def test_a_stored_amount_changes_only_when_corrected(book):
    book.add("loans", LOANS)
    wrong, right = (f"receipt,loan,date,amount\nA,L-1,2026-02-01,{n}" for n in (5000, 500))
    book.add("payments", wrong)
    with pytest.raises(ShambaError, match='amount is "500.00" here but "5000.00".*--correct'):
        book.add("payments", right)

    book.add("payments", right, correct=True)
    book.add("payments", wrong)

    assert paid(book) == {"L-1": 500}


def test_a_dry_run_reports_the_same_and_writes_nothing(book):
    trial = book.add("payments", statement(ROWS), dry_run=True)
    assert not book.store.home.exists()
    assert book.add("payments", statement(ROWS)) == trial


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("B,L-1,2026-02-01,-5,", "below 0"),
        ("B,L-1,2026-02-01,,", "no amount"),
        ("B,L-1,2027-02-01,5,", "in the future"),
        ("B,L-1,2026-02-01,5,disputed", 'status is "disputed"'),
        ("A,L-1,2026-02-01,6,", "contradicts row 2"),
    ],
)
def test_a_bad_payment_stops_the_file_unless_skipped(book, row, cause):
    book.add("loans", LOANS)
    text = f"receipt,loan,date,amount,status\nA,L-1,2026-02-01,5,Completed\n{row}"
    with pytest.raises(ShambaError, match=f"payments.csv, row 3: .*{cause}"):
        book.add("payments", text)
    assert paid(book) == {}

    assert [p.row for p in book.add("payments", text, skip_bad_rows=True).skipped] == [3]
    assert paid(book) == {"L-1": 5}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("L,c,lease,2026-01-01,100,1000,,", 'kind is "lease"'),
        ("L,,paygo,2026-01-01,100,1000,,", "no customer"),
        ("L,c,instalment,2026-01-01,100,1000,,", "every is"),
        ("L,c,paygo,2026-01-01,100,1000,month,", "buys days"),
        ("L,c,paygo,2026-01-01,0,1000,,", "above 0"),
        ("L,c,paygo,2026-01-01,100,,,", "neither financed"),
        ("L,c,paygo,2026-01-01,1,100000,,", "over 50 years"),
        ("L,,,,100,,,2026-05-01", "first terms are not in the book"),
    ],
)
def test_a_loan_that_cannot_be_followed_is_refused(book, row, cause):
    with pytest.raises(ShambaError, match=f"row 2: .*{cause}"):
        book.add(
            "loans", f"loan,customer,kind,start,instalment,financed,every,rescheduled_on\n{row}"
        )
