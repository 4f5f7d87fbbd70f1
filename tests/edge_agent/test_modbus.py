import struct
import threading
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shamba_edge_agent.errors import AgentError
from shamba_edge_agent.sources.profile import TYPES, load_profile
from tests.edge_agent.gateway import EXAMPLES, read_all, source_of
from tests.edge_agent.modbus_server import PROBE, PROBE_VALUES, PUMP, PUMP_VALUES, serving

PUMP_PROFILE = str(EXAMPLES / "profiles" / "example-pump.toml")
PROBE_PROFILE = str(EXAMPLES / "profiles" / "example-soil-probe.toml")


def point(folder, text):
    (folder / "profile.toml").write_text(f"[channels.x]\naddress = 0\n{text}")
    return load_profile(folder / "profile.toml").points[0]


@pytest.mark.parametrize("transport", ["tcp", "rtu"])
def test_two_addresses_make_one_devices_reading(tmp_path, transport):
    devices = [
        {"id": "pump-1", "address": 1, "profile": PUMP_PROFILE},
        {"id": "pump-1", "address": 2, "profile": PROBE_PROFILE},
    ]
    with serving(transport, {1: PUMP, 2: PROBE}) as line:
        source = source_of(tmp_path, **line.settings, timeout_s=20, devices=devices)
        (sample,), problems, _ = read_all(source)
    assert (sample.device, sample.values, problems) == ("pump-1", PUMP_VALUES | PROBE_VALUES, [])


def test_a_missing_register_or_a_sentinel_costs_only_its_own_channel(tmp_path):
    devices = [{"id": "pump-1", "profile": PUMP_PROFILE}]
    with serving("tcp", {1: [0xFFFF, *PUMP[1:5]]}) as line:
        source = source_of(tmp_path, **line.settings, timeout_s=20, devices=devices)
        (sample,), (problem,), _ = read_all(source)
    assert sample.values == {"power_w": 100_000, "panel_v": 36.7}
    assert "locked (holding 5): the device gave Modbus exception 2" in problem


def test_a_silent_probe_is_asked_last_and_once_and_moves_no_other_devices_time(tmp_path):
    devices = [
        {"id": "probe-1", "address": 1, "profile": PROBE_PROFILE},
        {"id": "pump-1", "address": 2, "profile": PUMP_PROFILE},
    ]
    with serving("tcp", {1: PROBE, 2: PUMP}) as line:
        line.silent.add(1)
        pace = {"every_s": 0.01, "timeout_s": 2, "retries": 0}
        source = source_of(tmp_path, **line.settings, **pace, devices=devices)
        chunks = source.read(None, follow=True, stop=threading.Event())
        rounds = list(islice((chunk for chunk in chunks if chunk.problems), 2))
        chunks.close()
    assert line.asked == [1, 2, 2, 2, 2, 2, 2, 2, 2, 1]
    for (sample,) in (chunk.samples for chunk in rounds):
        assert (sample.device, sample.values) == ("pump-1", PUMP_VALUES)
        assert sample.age_s >= 2


def test_a_coil_reads_as_on_or_off(tmp_path):
    (tmp_path / "relay.toml").write_text(
        '[channels.locked]\ntable = "coil"\naddress = 0\n'
        '[channels.fault]\ntable = "discrete"\naddress = 1'
    )
    with serving("tcp", {1: [1, 0]}) as line:
        devices = [{"id": "pump-1", "profile": "relay.toml"}]
        (sample,), _, _ = read_all(source_of(tmp_path, **line.settings, devices=devices))
    assert sample.values == {"locked": 1, "fault": 0}


def test_an_unplugged_adapter_is_a_counted_problem(tmp_path):
    devices = [{"id": "pump-1", "profile": PUMP_PROFILE}]
    found, (problem,), _ = read_all(
        source_of(tmp_path, kind="modbus", serial="tty", devices=devices)
    )
    assert not found
    assert "tty cannot be opened" in problem


@pytest.mark.parametrize(
    ("text", "words", "value"),
    [
        ('type = "int16"', [65516], -20),
        ('type = "uint16"', [65516], 65516),
        ('type = "int32"\nword_order = "big"', [0xFFFF, 0xFFEC], -20),
        ('type = "int32"\nword_order = "little"', [0xFFEC, 0xFFFF], -20),
        ('type = "uint64"\nword_order = "little"', [1, 0, 1, 0], 2**32 + 1),
        ('type = "uint16"\nscale = 0.1\noffset = -40', [582], 18.2),
        ('type = "float32"\nword_order = "big"', [0x4191, 0x999A], 18.2),
        ('type = "float32"\nword_order = "big"\nresolution = 0.5', [0x4191, 0x999A], 18.0),
        ('type = "float32"\nword_order = "big"', [0x7FC0, 0], None),
        ('type = "int16"\nsentinel = 0x8000', [0x8000], None),
        ('type = "int16"\nsentinel = [-9999, 1]\nscale = 0.1', [65536 - 9999], None),
        ('type = "uint16"\nbit = 2', [0b100], 1),
    ],
)
def test_registers_decode_as_the_profile_says(tmp_path, text, words, value):
    assert point(tmp_path, text).decode(words) == value


@pytest.mark.parametrize("kind", TYPES)
def test_any_words_give_the_number_that_they_hold_or_none(tmp_path, kind):
    decoder = point(tmp_path, f'type = "{kind}"\nword_order = "big"')
    words = st.integers(0, 65535) | st.sampled_from([0x7F7F, 0xFFFF])

    @settings(max_examples=40, deadline=None, derandomize=True)
    @given(st.lists(words, min_size=decoder.registers, max_size=decoder.registers))
    def check(words):
        data = struct.pack(f">{len(words)}H", *words)
        (number,) = struct.unpack(f">{TYPES[kind]}", data)
        if (value := decoder.decode(words)) is None:
            assert str(number) in ("nan", "inf", "-inf")
        else:
            assert value == pytest.approx(number, rel=1e-7, abs=1e-44)

    check()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "channels.x.type is missing"),
        ('type = "int32"', "channels.x.word_order is missing"),
        ('type = "int16"\nscael = 0.1', "channels.x.scael is not a setting"),
        ('type = "int16"\nbit = 16', "from 0 to 15"),
        ('type = "int16"\nsentinel = ["none"]', "sentinel must be a number"),
    ],
)
def test_a_profile_never_guesses(tmp_path, text, message):
    with pytest.raises(AgentError, match=message):
        point(tmp_path, text)
