import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.sources.source import Sample
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.reading import Reading
from tests.edge_agent.gateway import MARCH_S, read_all, source_of
from tests.support.service import eventually


def printing(folder, output, **settings):
    (folder / "output").write_bytes(output)
    return source_of(folder, kind="command", command=["cat", "output"], **settings)


def test_lines_may_bring_their_own_device_and_time_or_not(tmp_path):
    output = (
        b'{"device": "a", "t": "2025-03-01T00:00:00Z", "flow_lpm": 1.5, "power_w": null}\r\n'
        b'{"flow_lpm": "2", "locked": true}\n'
    )
    found, problems, _ = read_all(printing(tmp_path, output, device="b"))
    assert found == [
        Reading("a", MARCH_S * 10**6, {"flow_lpm": 1.5}),
        Sample("b", {"flow_lpm": 2, "locked": 1}),
    ]
    assert problems == []


@pytest.mark.parametrize(
    "noise",
    [
        b"\xff\x00 Booting...\n",
        b'{"device": "a", "flow_l',
        b'{"device": "a", "flow_lpm": {"value": 3}}\n',
        b'{"device": "a", "t": "soon", "flow_lpm": 3}\n',
        b'{"device": "a", "flow_lpm": 1e999}\n',
        b'{"device": 7, "flow_lpm": 3}\n',
        b'{"a":' + b"[" * 5000 + b"\n",
        b"[1, 2]\n",
    ],
    ids=lambda noise: str(noise)[:30],
)
def test_noise_is_counted_and_the_next_line_is_kept(tmp_path, noise):
    found, problems, _ = read_all(printing(tmp_path, noise + b'{"device": "a", "flow_lpm": 1}\n'))
    assert found == [Sample("a", {"flow_lpm": 1})]
    assert len(problems) == 1


_PIECES = [
    b"{",
    b"}",
    b",",
    b":",
    b'"t"',
    b'"device"',
    b'"flow_lpm"',
    b'"\\ud800"',
    b"1e308",
    b"-7",
]
_PIECES += [b'{"flow_lpm":1', b',"t":', b',"device":', b'"2025-03-01T00:00:00Z"', b"NaN", b"\n"]


def test_any_output_gives_sendable_readings_or_problems(tmp_path):
    @given(st.lists(st.sampled_from(_PIECES) | st.binary(max_size=2), min_size=100, max_size=200))
    def reads(pieces):
        output = b"".join(pieces) + b'\n{"flow_lpm": 2}\n'
        found, _, _ = read_all(printing(tmp_path, output, device="a"))
        assert found[-1] == Sample("a", {"flow_lpm": 2})
        dated = [Reading(each.device, getattr(each, "t_us", 0), each.values) for each in found]
        assert len(compact.decode(compact.encode("b", dated))) == len(found)

    reads()


def test_a_hung_command_is_ended_with_its_children(tmp_path):
    command = ["sh", "-c", "sleep 600 & echo $! > child; wait"]
    with pytest.raises(AgentError, match="gave no reading for 2 s"):
        read_all(source_of(tmp_path, kind="command", command=command, silence_s=2))
    child = int((tmp_path / "child").read_text())
    eventually(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie")


@pytest.mark.parametrize(
    ("command", "message"),
    [(["sh", "-c", "exit 3"], "ended with status 3"), (["./absent"], "No such file")],
)
def test_a_failing_command_is_named(tmp_path, command, message):
    with pytest.raises(AgentError, match=message):
        read_all(source_of(tmp_path, kind="command", command=command))
