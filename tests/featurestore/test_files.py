"""Files as people save them give the same rows as a clean one, or say why not."""

import gzip
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, FileOptions, TableReader, read_frame, read_table

COLUMNS = [Column("device", "id", True), Column("t", "time", True), Column("flow_lpm", "number")]
CLEAN = "device,t,flow_lpm\n007,2026-03-01 09:05,1234.5\npump 2,2026-03-14 21:10,-4.25\n"
EXPECTED = [
    {"device": "007", "t": datetime(2026, 3, 1, 6, 5, tzinfo=UTC), "flow_lpm": 1234.5},
    {"device": "pump 2", "t": datetime(2026, 3, 14, 18, 10, tzinfo=UTC), "flow_lpm": -4.25},
]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, **options):
        path = tmp_path / "in.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns, FileOptions(**options), zone="Africa/Nairobi")

    return read


def values(rows):
    assert rows.problems == []
    return rows.table.drop_columns("row").to_pylist()


def one(kind, *cells, **options):
    table = pa.table({"x": pa.array(cells, pa.string())})
    return read_table(table, [Column("x", kind)], FileOptions(**options))


SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234.5", "1\u00a0234.5"),
    "accountants' negatives": CLEAN.replace("-4.25", "(4.25)"),
    "titles": "Pump report, March\nDevice:,all\n\n" + CLEAN,
    "units": CLEAN.replace("lpm\n", "lpm\n,local,l/min\n"),
    "words as headers": CLEAN.replace("device,t,flow_lpm", " Device , T ,Flow (lpm)"),
    "empty rows": CLEAN.replace("\npump", "\n\n  \n,,\npump") + ",,,,,,,,\n\n",
    "trailing separators": CLEAN.replace("5\n", "5,\n"),
    "totals": CLEAN + "Total,,1230.25\n",
    "two exports joined": CLEAN.replace("\npump", "\ndevice,t,flow_lpm\npump"),
    "day first": CLEAN.replace("2026-03-01", "01/03/2026").replace("2026-03-14", "14.3.26"),
    "month first": CLEAN.replace("2026-03-01", "3/1/2026").replace("2026-03-14", "3/14/2026"),
    "time in its own column": CLEAN.replace(",t,", ",t,time,")
    .replace("1 0", "1,0")
    .replace("4 2", "4,2"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_rows(read, way):
    assert values(read(SAVED_AS[way])) == EXPECTED


def test_parquet_and_excel_give_the_same_rows_whatever_they_are_called(tmp_path):
    pq.write_table(pa.Table.from_pylist(EXPECTED), tmp_path / "a.dat")
    book = openpyxl.Workbook()
    book.active.append(["Exported for the March review"])
    sheet = book.create_sheet("Data")
    for row in [["Pumps"], [], ["device", "t", "flow_lpm"]]:
        sheet.append(row)
    for row in EXPECTED:
        wall = row["t"].replace(tzinfo=None) + timedelta(hours=3)
        sheet.append([row["device"], wall, row["flow_lpm"]])
    book.save(tmp_path / "b.xls")

    for name in ("a.dat", "b.xls"):
        assert values(read_table(tmp_path / name, COLUMNS, zone="Africa/Nairobi")) == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-14T18:10:00Z",
        "2026-03-14 23:40:00+05:30",
        "2026-03-14T13:10:00.000000000-0500",
        "2026/03/14 18:10",
        "14 Mar 2026 21:10 EAT",
        "Sat, 14-MAR-26 6:10:00 PM",
        "March 14th, 2026 18:10 UTC",
        "20260314181000",
        "20260314T181000Z",
        "1773511800",
        "1773511800000",
    ],
)
def test_spellings_of_one_moment_agree(spelling):
    assert values(one("time", spelling)) == [{"x": EXPECTED[1]["t"]}]


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("time", "2026-02-30", "is not a date"),
        ("time", "2026-03-01 25:00", "is not a date"),
        ("time", "45/45/2026", "is not a date"),
        ("time", "46082", "spreadsheet's day number"),
        ("date", "0026-03-01", "between 1900"),
        ("number", "about 5", "is not a number"),
        ("number", "1,23.5", "is not a number"),
        ("number", "#DIV/0!", "is not a number"),
        ("number", "inf", "finite"),
        ("money", "10.0051", "fraction of a cent"),
        ("money", "1e15", "too large"),
        ("id", "2.54712E+11", "rewritten as a number"),
        ("id", "8,775,499", "rewritten as a number"),
        ("id", "pump\n1", "line break"),
    ],
)
def test_a_bad_cell_is_named_with_its_cause(kind, cell, cause):
    rows = one(kind, None, cell)
    assert [problem.row for problem in rows.problems] == [2]
    assert cause in rows.problems[0].reason
    assert len(rows.table) == 1


def test_bad_rows_carry_the_numbers_that_a_spreadsheet_shows(read):
    rows = read(
        'Title\n\ndevice,t,flow_lpm,note\na,2026-03-01,1,"two\nlines"\n\n'
        + "a,2026-03-01,1,\n" * 300
        + "b,2026-03-01,1,5,x,y,z\n,2026-03-01,1,\nc,2026-03-01\nd,2026-03-01,1,5,x\ne,soon,1,\n"
    )
    reasons = {problem.row: problem.reason for problem in rows.problems}
    assert sorted(reasons) == [306, 307, 308, 309, 310]
    assert "more cells" in reasons[306]
    assert "device is empty" in reasons[307]
    assert "fewer cells" in reasons[308]
    assert "more cells" in reasons[309]
    assert '"soon" is not a date' in reasons[310]
    assert len(rows.table) == 301


def test_an_unclosed_quote_cannot_swallow_rows_silently(read):
    rows = read('device,t,flow_lpm,note\na,2026-03-01,1,"5 inch\nb,2026-03-01,2,\n')
    assert [(p.row, "quote" in p.reason) for p in rows.problems] == [(2, True)]


def test_an_open_order_of_day_and_month_is_refused_with_the_fix(read):
    content = "device,t\na,03/03/2026\na,03/04/2026\n"
    message = 'in.csv, row 3: "03/04/2026" could be 3 April or March 4. Pass --dayfirst or --mon'
    with pytest.raises(ShambaError, match=message):
        read(content)
    assert values(read(content, dayfirst=False, timezone="UTC"))[1]["t"].date() == date(2026, 3, 4)


def test_the_last_row_of_a_long_file_can_settle_its_spellings(tmp_path):
    path = tmp_path / "long.csv"
    early = "pump-1;03/04/2026 12:00;1.250\n" * 100_000
    path.write_text("device;t;flow_lpm\n" + early + "pump-1;13/04/2026 12:00;0,5\n")

    first, *others = TableReader(path, COLUMNS).chunks()

    assert others
    assert values(first)[0]["t"].date() == date(2026, 4, 3)
    assert values(first)[0]["flow_lpm"] == 1250
    assert others[-1].table["row"][-1].as_py() == 100_002


def test_a_number_with_two_readings_is_refused_with_the_fix(read):
    content = 'device,t,flow_lpm\na,2026-03-01,"1,250"\n'
    with pytest.raises(ShambaError, match=r'row 2: "1,250".*--decimal'):
        read(content)
    assert values(read(content, decimal=","))[0]["flow_lpm"] == 1.25
    assert values(one("money", "KES 1,250")) == [{"x": Decimal("1250.00")}]


def test_times_that_a_change_of_clocks_repeats_are_not_guessed():
    rows = one("time", "2025-10-26 02:30", "2025-10-26 03:30", timezone="Europe/Zurich")
    assert [problem.row for problem in rows.problems] == [1]
    assert rows.table["x"].to_pylist() == [datetime(2025, 10, 26, 2, 30, tzinfo=UTC)]


def test_marks_of_missing_values_match_as_numbers():
    rows = one("number", "-9999.0", "N/A", "ERR", "-99.5", missing=("-9999", "ERR"))
    assert [row["x"] for row in values(rows)] == [None, None, None, -99.5]


def test_a_file_without_a_header_is_read_by_position(read):
    columns = [Column("t", "time", True, source=("1",)), Column("v", "number", source=("3",))]
    rows = read("Station 12  43.15 2.95 probe\r" + "2007/01/01 01:00   0.21 U\r" * 2, columns)
    assert values(rows) == [{"t": datetime(2006, 12, 31, 22, tzinfo=UTC), "v": 0.21}] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (CLEAN.replace("007", "Zoë").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (b"PK\x03\x04 not a workbook", "cannot be read"),
        (b"PAR1 cut short", "cannot be read"),
        (b"%PDF-1.7", "is a PDF"),
        (b"x" * 200_000, "too long"),
        (b"pump,t\na,2026-03-01\n", 'no column "device". It has "pump", "t"'),
        (b"device,t,T\na,2026-03-01,1\n".replace(b"T", b"t"), "columns 2, 3 are all named"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(ShambaError, match=cause):
        read(content)


def test_another_encoding_is_read_when_named(read):
    assert values(read(CLEAN.encode("utf-16"), encoding="utf-16")) == EXPECTED


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**14) + 1, 10**14 - 1), min_size=1), st.booleans())
def test_money_is_exact_in_either_convention(cents, decimal_comma):
    amounts = [Decimal(c).scaleb(-2) for c in cents]
    swap = str.maketrans(",.", ".,") if decimal_comma else {}
    rows = one("money", *(f"{amount:,.2f}".translate(swap) for amount in amounts))
    assert [row["x"] for row in values(rows)] == amounts


def test_a_frame_gets_its_types_from_its_cells(tmp_path):
    path = tmp_path / "loans.csv"
    path.write_text(
        "Loans 2026\nID;Zip;Amount;Term;Crop;Approved;\n"
        "1;00100;1.250,5;12;maize;13/01/2026;\n2;40100;n/a;24;;02/02/2026;\n"
    )
    frame = read_frame(path, text=["id"])

    assert list(frame) == ["ID", "Zip", "Amount", "Term", "Crop", "Approved"]
    assert frame.iloc[0].tolist() == ["1", "00100", 1250.5, 12, "maize", pd.Timestamp("2026-01-13")]
    assert frame.iloc[1].isna().tolist() == [False, False, True, False, True, False]
    assert frame["Term"].dtype == "int64"


@pytest.mark.parametrize("name", ["german_readable.csv", "sba_case.csv", "taiwan.csv.gz"])
def test_public_loan_tables_read_as_pandas_reads_them(public_data, name):
    path = public_data / "credit" / name
    ours, theirs = read_frame(path), pd.read_csv(path)
    assert list(ours) == list(theirs)
    numeric = theirs.select_dtypes("number")
    pd.testing.assert_frame_equal(ours[list(numeric)], numeric, check_dtype=False)


def test_a_public_table_without_a_header_keeps_its_first_row(public_data):
    frame = read_frame(public_data / "credit" / "german.data")
    assert frame.shape == (1000, 21)
    assert frame["column_5"][0] == 1169
