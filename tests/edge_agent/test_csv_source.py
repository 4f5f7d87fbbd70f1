import os
import shutil
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.reading import Reading
from tests.edge_agent.gateway import MARCH_S, read_all, source_of

HEADER = "device,t,flow_lpm\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "readings.csv"


@pytest.fixture
def source(tmp_path):
    return source_of(tmp_path, kind="csv", path="readings.csv")


def rows(*numbers):
    return "".join(f"p,{MARCH_S + n},{n}\n" for n in numbers)


def flows(readings):
    return [reading.values["flow_lpm"] for reading in readings]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    "text",
    [
        "device,t,flow_lpm\np,2025-03-01T00:00:00Z,18.2",
        "\ufeffDevice, T ,flow_lpm\r\n p , 2025-03-01 03:00:00+03:00 , 18.2\r\n\r\n",
        "Site 4 export\n\ndevice;t;flow_lpm;\np;1740787200;18,2;\n;;;\n",
        't\tflow_lpm\tdevice\tpower_w\n1740787200.0\t18.2\t"p"\tNA\n',
        '"device","t","flow_lpm"\n"device","t","flow_lpm"\n"p","1740787200","18.2"\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(file, source, text):
    file.write_bytes(text.encode())
    assert read_all(source)[:2] == ([Reading("p", MARCH_S * 10**6, {"flow_lpm": 18.2})], [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"p,1740787201", "it has 2 cells"),
        (b"p,1740787201,18,2", "it has 4 cells"),
        (b'p,"1740787201,1', "quotes do not match"),
        (b"p,03/04/2025 10:00,1", "is not a time"),
        (b"p,2025-03-01T10:00:00,1", "has no offset"),
        (b"p,1740787201000,1", "Is it in seconds?"),
        (b"p,1740787201,inf", "flow_lpm: 'inf' is not a number"),
        (b"p,1740787201,", "it has no values"),
        (b"\xff\xfe,1740787201,1", "is not a name"),
        (b"x" * 100_000, "longer than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_named_and_spoils_no_other(file, source, line, reason):
    file.write_bytes((HEADER + rows(1)).encode() + line + b"\n" + rows(2).encode())
    readings, (problem,), _ = read_all(source)
    assert flows(readings) == [1, 2]
    assert problem.startswith("readings.csv, line 3: ")
    assert reason in problem


def test_a_bad_cell_is_named_and_its_row_is_kept(file, source):
    file.write_text("device,t,flow_lpm,power_w\np,1740787200,ERR,250\n")
    (reading,), (problem,), _ = read_all(source)
    assert reading.values == {"power_w": 250}
    assert "line 2: flow_lpm: 'ERR' is not a number" in problem


def test_a_thousands_point_is_not_taken_for_a_decimal_point(file, source):
    file.write_text("device;t;flow_lpm;power_w\np;1740787200;18,2;1.240\n")
    (reading,), (problem,), _ = read_all(source)
    assert reading.values == {"flow_lpm": 18.2}
    assert "'1.240' has a point" in problem


def test_rows_stay_unread_until_the_settings_fit_them(tmp_path, file, source):
    file.write_text("device,t,flow_lpm,note\np,2025-03-01 03:00,1,dry\n")
    with pytest.raises(AgentError, match="line 2: .*set a timezone. No row has been read"):
        read_all(source)
    source = source_of(
        tmp_path, kind="csv", path=file.name, timezone="Africa/Nairobi", ignore=["note"]
    )
    assert read_all(source)[:2] == ([Reading("p", MARCH_S * 10**6, {"flow_lpm": 1})], [])


@pytest.mark.parametrize("data", [b"id,time,flow\np,1,1\n", (HEADER + rows(1)).encode("utf-16")])
def test_a_file_without_the_header_is_refused(file, source, data):
    file.write_bytes(data)
    with pytest.raises(AgentError, match="no line names the columns device and t"):
        read_all(source)


def test_half_a_line_waits_for_its_writer(file, source):
    file.write_text(HEADER + rows(1) + rows(25)[:-2])
    chunks = source.read(None, follow=True, stop=threading.Event())
    assert flows(next(chunks).readings) == [1]
    append(file, "5\n")
    assert flows(next(chunks).readings) == [25]


@pytest.mark.parametrize(("more", "expected"), [("5\n", [25]), ("\n" + rows(3), [3])])
def test_a_last_line_that_was_taken_unfinished_is_corrected(file, source, more, expected):
    file.write_text(HEADER + rows(25)[:-2])
    _, _, position = read_all(source)
    append(file, more)
    readings, problems, _ = read_all(source, position)
    assert (flows(readings), problems) == (expected, [])


def rename(file):
    file.rename(f"{file}.1")
    file.write_text(HEADER)


def copy_and_truncate(file):
    shutil.copy2(file, file.with_name("readings-20250301.csv"))
    os.truncate(file, 0)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_rotation_loses_and_repeats_nothing(file, source, rotate):
    file.write_text(HEADER + rows(1, 2))
    _, _, position = read_all(source)
    append(file, rows(3))
    rotate(file)
    append(file, rows(4, 5, 6, 7))
    readings, problems, position = read_all(source, position)
    assert (flows(readings), problems) == ([3, 4, 5, 6, 7], [])
    assert read_all(source, position)[0] == []


def test_two_rotations_while_the_agent_was_off_lose_nothing(file, source):
    file.write_text(HEADER + rows(1))
    _, _, position = read_all(source)
    append(file, rows(2))
    os.utime(file.rename(f"{file}.2"), (1, 1))
    file.write_text(HEADER + rows(3))
    os.utime(file.rename(f"{file}.1"), (2, 2))
    file.write_text(HEADER + rows(4))
    assert flows(read_all(source, position)[0]) == [2, 3, 4]


def test_a_replaced_file_is_read_from_its_start(file, source):
    file.write_text(HEADER + rows(1, 2))
    _, _, position = read_all(source)
    file.write_text(HEADER + rows(3, 4, 5))
    assert flows(read_all(source, position)[0]) == [3, 4, 5]


cells = st.sampled_from([b"p", b"1740787200", b"1.5", b"1e999", b'"', b"2025-03-01"]) | st.binary(
    max_size=6
)
lines = st.lists(cells, max_size=4).map(b",".join).map(lambda line: line.replace(b"\n", b""))


@settings(
    max_examples=100,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(lines.filter(lambda line: line.strip(b'\0\r ",;\t|')), max_size=8))
def test_every_line_becomes_a_sendable_reading_or_a_problem(file, source, noise):
    file.write_bytes(b"\n".join([(HEADER + rows(1)).encode(), *noise]))
    readings, problems, _ = read_all(source)
    assert len(readings) + len(problems) == 1 + len(noise)
    assert len(compact.decode(compact.encode("b", readings))) == len(readings)
