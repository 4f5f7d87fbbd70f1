"""Labels say what became of customers who were current, and only once that is known."""

from datetime import UTC, date, datetime

import pytest

from shamba_featurestore.book.labelling import Cohort, make_labels
from shamba_featurestore.book.labels import label_sets, read_labels, use_rule
from shamba_featurestore.book.rules import LabelRule
from shamba_featurestore.book.standing import loan_standing
from shamba_featurestore.errors import ShambaError

FEBRUARY = date(2026, 2, 1)


@pytest.fixture(autouse=True)
def loans(book):
    book.add(
        "loans",
        """
        loan,customer,kind,start,instalment,financed,written_off
        good,good,paygo,2026-01-01,100,60000,
        stops,stops,paygo,2026-01-01,100,60000,
        pauses,pauses,paygo,2026-01-01,100,60000,
        never,never,paygo,2026-01-01,100,60000,
        lost,lost,paygo,2026-01-01,100,60000,2026-06-01""",
    )
    book.add(
        "payments",
        """
        loan,date,amount
        good,2026-01-01,30000
        good,2026-10-20,3000
        stops,2026-01-01,4000
        pauses,2026-01-01,4000
        pauses,2026-04-01,20000
        lost,2026-01-01,14000""",
    )


def labels(book, *arguments, **options):
    rows = read_labels(book.store, *arguments, **options).to_pylist()
    return {row["customer"]: row["label"] for row in rows}


def test_a_label_is_for_a_current_customer_and_is_known_when_its_horizon_ends(book):
    assert make_labels(book.store, [FEBRUARY]) == [Cohort(FEBRUARY, 2, 2, 0, not_current=1)]

    assert labels(book) == {"good": 0, "pauses": 0, "stops": 1, "lost": 1}
    first = read_labels(book.store).to_pylist()[0]
    assert first["horizon_days"] == 180
    assert first["known_at"] == datetime(2026, 7, 30, 21, tzinfo=UTC)
    assert labels(book, datetime(2026, 7, 30, 20, tzinfo=UTC)) == {}


def test_a_horizon_past_the_last_statement_is_unknown_not_good(book):
    may = date(2026, 5, 1)  # its horizon is over by the clock, but payments stop on 20 October
    assert make_labels(book.store, [may]) == [Cohort(may, 0, 0, unknown=3, not_current=2)]
    assert labels(book) == {}

    make_labels(book.store, [may], through=date(2026, 11, 1))
    assert labels(book) == {"good": 0, "pauses": 0, "lost": 1}


def test_each_version_of_the_rule_keeps_its_own_labels(book):
    make_labels(book.store, [FEBRUARY])
    make_labels(book.store, [FEBRUARY], LabelRule(threshold_days=30))
    assert labels(book)["pauses"] == 1

    use_rule(book.store, LabelRule().name)

    assert labels(book)["pauses"] == 0
    sets = label_sets(book.store).to_pylist()
    assert [(s["defaults"], s["in_use"]) for s in sets] == [(3, False), (2, True)]
    with pytest.raises(ShambaError, match="no labels named"):
        use_rule(book.store, "typo")


@pytest.mark.parametrize("rescheduled_on", ["2026-09-01", "2026-03-01"])
def test_rescheduling_leaves_earlier_labels_and_figures_unchanged(book, rescheduled_on):
    make_labels(book.store, [FEBRUARY])
    before = read_labels(book.store), loan_standing(book.store, date(2026, 9, 1))

    book.add(
        "loans",
        f"""
        loan,rescheduled_on,instalment,first_due,known_at
        stops,{rescheduled_on},50,2026-10-01,2026-09-01 09:00""",
    )
    make_labels(book.store, [FEBRUARY])

    assert (read_labels(book.store), loan_standing(book.store, date(2026, 9, 1))) == before
    (loan,) = loan_standing(book.store, date(2026, 10, 3), ["stops"]).to_pylist()
    assert (loan["rescheduled"], loan["days_unpaid"], loan["arrears"]) == (True, 2, 100)


def test_new_terms_without_a_date_are_refused(book):
    with pytest.raises(
        ShambaError, match='instalment is "50.00" here but "100.00".*rescheduled_on'
    ):
        book.add(
            "loans",
            "loan,customer,kind,start,instalment,financed\nstops,stops,paygo,2026-01-01,50,60000",
        )


def test_a_payment_found_later_revises_the_label_from_now_on(book):
    make_labels(book.store, [FEBRUARY])
    book.add("payments", "loan,date,amount\nstops,2026-02-05,20000")

    make_labels(book.store, [FEBRUARY])

    assert labels(book)["stops"] == 0
    assert labels(book, date(2026, 11, 1))["stops"] == 1


def test_imported_labels_are_not_known_before_their_outcome_could_be(book):
    text = "customer,label,as_of,horizon_days\na,1,2026-01-01,30\nb,no,2026-01-01,\nc,0,,"
    report = book.add("labels", text)

    assert labels(book) == {"a": 1, "b": 0, "c": 0}
    assert labels(book, date(2026, 3, 1)) == {"a": 1}
    assert labels(book, date(2026, 11, 1)) == {"a": 1, "b": 0}
    assert "No device is assigned to 3" in report.notes[-1]
    with pytest.raises(ShambaError, match="row 2: label is 2"):
        book.add("labels", "customer,label\na,2")
