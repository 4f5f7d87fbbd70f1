"""Customers, their answers and their devices."""

import random
from datetime import date, timedelta

import pyarrow as pa
import pytest

from shamba_featurestore.book.assignments import owners, period_holding, read_assignments
from shamba_featurestore.book.customers import read_contacts, read_customers, read_survey
from shamba_featurestore.erasure.tombstones import add_tombstones
from shamba_featurestore.errors import ShambaError

SURVEY = """
    Customer ID,Full name,Phone,County,Acres,Main crop,Owns a phone,National ID,Neighbour
    007,Amina <b>,0712345678,Kisumu,1.5,maize,yes,12345678,Ask 0722 000 111
    7,=1+1,,Embu,,,no,,"""


def owner(book, device, *days, **options):
    assignments = read_assignments(book.store, **options)
    return owners(assignments, pa.array([device] * len(days)), pa.array(days)).to_pylist()


def test_what_identifies_a_person_is_kept_apart_from_the_survey(book):
    book.add("customers", SURVEY)

    assert read_survey(book.store).to_pydict() == {
        "customer": ["007", "7"],
        "region": ["Kisumu", "Embu"],
        "acres": [1.5, None],
        "main_crop": ["maize", None],
        "owns_a_phone": ["yes", "no"],
    }
    assert read_contacts(book.store, ["007"]).to_pylist() == [
        {
            "customer": "007",
            "name": "Amina <b>",
            "phone": "0712345678",
            "national_id": "12345678",
            "neighbour": "Ask 0722 000 111",
        }
    ]


def test_a_changed_answer_counts_from_now_and_an_old_file_does_not_undo_it(book):
    book.add("customers", SURVEY)
    change = book.add("customers", "customer,acres\n007,4\n7,")
    replay = book.add("customers", SURVEY)

    assert change.counts == {"new": 0, "changed": 1, "unchanged": 1}
    assert replay.counts == {"new": 0, "changed": 0, "unchanged": 2}
    assert read_survey(book.store)["acres"][0].as_py() == 4
    assert read_survey(book.store, date(2026, 6, 1))["acres"][0].as_py() == 1.5
    book.add("customers", SURVEY, correct=True)
    assert read_survey(book.store)["acres"][0].as_py() == 1.5


def test_a_region_is_one_however_it_is_typed_and_a_word_among_numbers_is_noted(book):
    book.add("customers", SURVEY)
    report = book.add("customers", "customer,county,goats\na,EMBU,1\nb,embu.,2\nc,Meru,many")

    assert set(read_customers(book.store)["region"].to_pylist()) == {"Kisumu", "Embu", "Meru"}
    assert 'Read "goats" as text: not all are numbers ("many").' in report.notes


def test_each_day_goes_to_whoever_had_the_device_then(book):
    book.add("assignments", "device,customer,start\npump-1,amina,2026-01-01\npump-2,amina,")
    book.add(
        "assignments",
        """
        device,customer,start,end
        pump-1,amina,2026-01-01,2026-04-01
        pump-1,baraka,2026-05-01,
        pump-1,chebet,2026-08-01,""",
    )

    days = [(2025, 12, 31), (2026, 3, 31), (2026, 4, 1), (2026, 7, 31), (2026, 8, 1)]
    expected = [None, "amina", None, "baraka", "chebet"]
    assert owner(book, "pump-1", *(date(*day) for day in days)) == expected
    assert owner(book, "pump-2", date(1999, 1, 1)) == ["amina"]
    assert owner(book, "pump-3", date(2026, 1, 1)) == [None]
    assert read_customers(book.store)["customer"].to_pylist() == ["amina", "baraka", "chebet"]


def test_a_repossession_is_not_foreseen(book):
    book.add("assignments", "device,customer,start,end\np,a,2026-01-01,2026-04-01\np,b,2026-05-01,")
    assert read_assignments(book.store, date(2026, 3, 1)).to_pylist() == [
        {"device": "p", "customer": "a", "start": date(2026, 1, 1), "end": None}
    ]


def test_a_cut_off_hides_history_that_was_imported_after_it(book):
    book.add("assignments", "device,customer\np,a")
    cut_off = book.store.cut_off()
    book.add("assignments", "device,customer,start\np,b,2026-02-01")

    assert owner(book, "p", date(2026, 3, 1)) == ["b"]
    assert owner(book, "p", date(2026, 3, 1), cut_off=cut_off) == ["a"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("p,b,2026-03-01,", "row 2: p is with a until 2026-04-01, but with b from 2026-03-01"),
        ("p,b,2026-01-01,", 'row 2: customer is "b" here but "a" in the book'),
        ("q,b,,\nq,c,,", "row 3: it contradicts row 2"),
        ("q,b,2026-03-01,2026-02-01", "before it starts"),
    ],
)
def test_a_device_cannot_be_with_two_customers_at_once(book, rows, cause):
    book.add("assignments", "device,customer,start,end\np,a,2026-01-01,2026-04-01")
    before = book.store.cut_off()
    with pytest.raises(ShambaError, match=cause):
        book.add("assignments", f"device,customer,start,end\n{rows}\nfine,d,,")
    assert book.store.cut_off() == before


def test_an_old_export_does_not_bring_back_an_erased_customer(book):
    add_tombstones(book.store, {"customer": ["007"]}, [], book.store.today())
    report = book.add("customers", SURVEY)
    book.add("assignments", "device,customer\np,007")

    assert report.counts["erased"] == 1
    assert read_contacts(book.store)["customer"].to_pylist() == ["7"]
    assert len(read_assignments(book.store)) == 0


def test_the_search_of_overlapping_periods_equals_a_loop():
    rng = random.Random(0)
    days = [date(2026, 1, 1) + timedelta(days=n) for n in range(60)]
    periods = []
    for _ in range(25):
        first = rng.randrange(50)
        periods.append(
            {"id": rng.choice("abc"), "start": days[first], "end": days[first + rng.randrange(10)]}
        )
    asked = [(name, day) for name in "abcd" for day in days]

    found = period_holding(
        pa.Table.from_pylist(periods), "id", *map(pa.array, zip(*asked, strict=True))
    )

    for (name, day), row in zip(asked, found, strict=True):
        holding = [
            i for i, p in enumerate(periods) if p["id"] == name and p["start"] <= day < p["end"]
        ]
        assert row in (holding or [-1])
