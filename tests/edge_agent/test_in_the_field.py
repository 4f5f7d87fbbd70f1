"""Real agents against a real `shamba up`, over a link that the test cuts."""

import random
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from itertools import count, pairwise

import pytest

from shamba_edge_agent.agent import Agent
from shamba_edge_agent.cli import main
from shamba_edge_agent.config import load_config
from shamba_edge_agent.outbox.outbox import Entry, Outbox
from shamba_edge_agent.sources.feed import Feed
from shamba_edge_agent.sources.source import Chunk, Sample
from shamba_edge_agent.wire import compact
from shamba_edge_agent.wire.health import Account
from shamba_edge_agent.wire.reading import Reading
from shamba_featurestore.fleet.tables import HEALTH, fleet_engine
from shamba_stream.enrolment import enrol
from tests.edge_agent.gateway import (
    AGENT_COMMAND,
    EXAMPLES,
    IMPATIENT,
    MARCH_S,
    Board,
    ledger_of,
    pump_readings,
    running,
    write_config,
)
from tests.edge_agent.modbus_server import PROBE, PUMP, serving
from tests.support.brokers import embedded, writes_failing
from tests.support.homes import make_store
from tests.support.link import Link
from tests.support.service import Service, eventually

CHANNELS = "".join(
    f'[channels.{name}]\nkind = "{kind}"\n'
    for name, kind in {
        **dict.fromkeys(pump_readings(1)[0].values, "gauge"),
        "n": "gauge",
        "water_l": "counter",
    }.items()
)
CSV = {"kind": "csv", "path": "readings.csv"}
PUMP_PROFILE = str(EXAMPLES / "profiles" / "example-pump.toml")
PROBE_PROFILE = str(EXAMPLES / "profiles" / "example-soil-probe.toml")
GATEWAY_NUMBERS = count(1)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    store = make_store(tmp_path_factory.mktemp("field") / "home", f'timezone = "UTC"\n{CHANNELS}')
    with Service(store.home) as started:
        yield started


class Site:
    """A gateway with a link of its own. Its devices are named after it."""

    def __init__(self, service, link, folder):
        self.name = f"gw{next(GATEWAY_NUMBERS)}"
        self.link, self.folder, self.store = link, folder, service.store
        self.pump, self.probe = f"{self.name}-pump", f"{self.name}-probe"
        self.broker = {"port": link.port, "password": service.enrol(self.name, [f"{self.name}-*"])}

    def file(self, *sources, **settings):
        settings = IMPATIENT | {"trust_clock": True} | settings
        return write_config(
            self.folder, *sources, broker=self.broker, gateway=self.name, **settings
        )

    def config(self, *sources, **settings):
        return load_config(self.file(CSV, **settings))._replace(sources=sources)

    def drain(self, **settings):
        return Agent(self.config(**settings)).run(until_drained=True)

    def sampled(self, device):
        return ledger_of(self.folder / "outbox.db").sampled[device]

    def stored(self, columns, device=None, view="readings"):
        """Return the stored rows, by device and time, as lists."""
        query = f"select {columns} from {view} where device like '{device or self.name + '-%'}'"
        return self.store.sql(f"{query} order by device, t").to_numpy().tolist()

    def numbers(self, device=None):
        return [n for (n,) in self.stored("n", device)]

    def reported(self):
        with fleet_engine(self.store).connect() as connection:
            return connection.execute(HEALTH.select().where(HEALTH.c.gateway == self.name)).first()

    def write_rows(self, numbers, devices=1):
        rows = (f"{self.name}-{n % devices:03},{MARCH_S + n},{n}\n" for n in numbers)
        (self.folder / "readings.csv").write_text("device,t,n\n" + "".join(rows))


@pytest.fixture
def site(service, tmp_path):
    with Link(service.mqtt_port) as link:
        yield Site(service, link, tmp_path)


def test_a_csv_is_stored_exactly_and_only_new_rows_are_sent_again(site):
    def run():
        command = [AGENT_COMMAND, "run", "--config", site.file(CSV), "--until-drained"]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    site.write_rows(range(300))
    run()
    with (site.folder / "readings.csv").open("a") as file:
        file.write(f"half a row\n{site.name}-000,{MARCH_S + 300},{1 / 3}")
    second = run()
    assert site.numbers() == [*range(300), 1 / 3]
    assert "readings.csv, line 302: it has 1 cells" in second.stderr
    assert "301 sampled, 301 delivered, 0 pending, 0 lost. Bad lines or polls: 1." in second.stdout


def test_killing_the_agent_or_the_service_loses_and_doubles_nothing(site, service):
    rows, outbox = 40_000, site.folder / "outbox.db"
    site.write_rows(range(rows), devices=50)
    command = [AGENT_COMMAND, "run", "--config", site.file(CSV, window=1), "--until-drained"]

    with subprocess.Popen(command) as first:
        eventually(lambda: ledger_of(outbox).delivered)
        first.kill()
    before = ledger_of(outbox).delivered.total()
    with subprocess.Popen(command) as second:
        eventually(lambda: ledger_of(outbox).delivered.total() > before)
        service.kill()
        service.start()
    assert second.returncode == 0
    assert sorted(site.numbers()) == list(range(rows))
    assert ledger_of(outbox).sampled.total() == ledger_of(outbox).delivered.total() == rows


def test_a_refused_login_ends_a_drain_and_keeps_the_readings(site):
    site.write_rows(range(3))
    right = site.broker["password"]
    site.broker["password"] = "wrong"
    ran = subprocess.run(
        [AGENT_COMMAND, "run", "--config", site.file(CSV), "--until-drained"],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 1
    assert "refused the login" in ran.stderr
    site.broker["password"] = right
    Agent(load_config(site.file(CSV))).run(until_drained=True)
    assert site.numbers() == [0, 1, 2]


def test_while_the_store_cannot_write_no_receipt_comes_and_the_agent_keeps_all(store, tmp_path):
    readings, outbox = pump_readings(50), tmp_path / "outbox.db"
    with embedded(store) as broker, Link(broker.port) as link, ExitStack() as fault:
        fault.enter_context(writes_failing(store))
        login = {"port": link.port, "password": enrol(store, "gw-1", ["*"])}
        settings = IMPATIENT | {"trust_clock": True, "receipt_timeout_s": 0.2}
        config = load_config(write_config(tmp_path, CSV, broker=login, **settings))
        with running(config._replace(sources=[Feed([readings])])):
            eventually(lambda: link.bytes_up > 4 * len(compact.encode("b", readings)))
            assert (ledger_of(outbox).pending.total(), ledger_of(outbox).delivered.total()) == (
                50,
                0,
            )
            fault.close()
            eventually(lambda: ledger_of(outbox).delivered.total() == 50)
    assert len(store.arrow("select t from readings")) == 50


def test_a_damaged_outbox_is_reported_and_sampling_goes_on(site):
    path, readings = site.folder / "outbox.db", pump_readings(1201, site.pump)
    with closing(Outbox(path, 10**6)) as outbox:
        for start in (0, 400, 800):
            outbox.add(Entry("feed", {None: readings[start : start + 400]}))
        middle = outbox.ready(3, but_not=())[1].payload[100:120]
    path.write_bytes(path.read_bytes().replace(middle, middle[:-1] + bytes([middle[-1] ^ 1])))

    health = Agent(site.config(Feed([readings[1200:]]))).run(until_drained=True)
    assert health.devices == {site.pump: Account(1201, 801, 0, 400)}
    assert len(site.stored("t")) == 801
    assert eventually(site.reported).damaged == 1
    assert (site.folder / "outbox.db.damaged").exists()


def test_thirty_days_offline_lose_nothing(site):
    readings = pump_readings(30 * 288, site.pump)
    site.link.cut()
    with running(site.config(Feed(readings[i : i + 96] for i in range(0, 8640, 96)))) as run:
        eventually(lambda: site.sampled(site.pump) == 8640)
        site.link.mend()
        eventually(site.reported)
    assert run.health.devices == {site.pump: Account(8640, 8640, 0, 0)}
    channels = ", ".join(readings[0].values)
    assert site.stored(channels) == [list(reading.values.values()) for reading in readings]


def test_with_no_room_left_the_newest_days_are_kept_and_the_loss_is_counted(site):
    # Values that do not pack, so that thirty days overflow the smallest outbox.
    draw, channels = random.Random(0), ["flow_lpm", "power_w", "panel_v", "soil_temp_c"]
    readings = [
        reading._replace(values={"n": n} | {channel: draw.random() for channel in channels})
        for n, reading in enumerate(pump_readings(30 * 288, site.pump))
    ]
    site.link.cut()
    days = Feed(readings[i : i + 288] for i in range(0, 8640, 288))
    with running(site.config(days, outbox_max_mb=0.25)):
        eventually(lambda: site.sampled(site.pump) == 8640)
    site.link.mend()
    account = site.drain().devices[site.pump]
    assert 0 < account.lost < 4320
    assert site.numbers() == list(range(account.lost, 8640))


def test_a_hundred_reconnects_while_sampling_leave_no_gap(site):
    enough = threading.Event()

    def steadily():
        for n in count():
            yield [Reading(site.pump, (MARCH_S + n) * 10**6, {"n": n})]
            if enough.wait(0.02):
                return

    draw = random.Random(0)
    with running(site.config(Feed(steadily()), send_every_s=0.2, retry_max_s=0.02)):
        for reconnects in range(1, 101):
            eventually(lambda: site.link.connections >= reconnects)  # noqa: B023
            time.sleep(draw.choice([0, 0, 0.02, 0.1]))
            site.link.drop()
        enough.set()
    account = site.drain().devices[site.pump]
    assert account.sampled > 100
    assert site.numbers() == list(range(account.sampled))


def test_a_link_that_dies_without_a_word_is_replaced(site):
    stalled = threading.Event()

    def once_stalled():
        stalled.wait()
        yield pump_readings(3, site.pump)

    with running(site.config(Feed(once_stalled()), receipt_timeout_s=0.3)):
        eventually(site.reported)
        site.link.stall()
        stalled.set()
        eventually(lambda: site.link.connections > 1)
        site.link.mend()
        site.link.drop()
        eventually(lambda: len(site.stored("t")) == 3)


@pytest.mark.parametrize("transport", ["tcp", "rtu"])
def test_a_silent_probe_in_an_outage_holds_up_no_other_and_comes_back(site, transport):
    devices = [
        {"id": site.probe, "address": 1, "profile": PROBE_PROFILE},
        {"id": site.pump, "address": 2, "profile": PUMP_PROFILE},
    ]
    site.link.cut()
    with serving(transport, {1: [314, 65336], 2: PUMP}) as line:
        line.silent.add(1)
        source = line.settings | {"every_s": 0.5, "timeout_s": 0.3, "devices": devices}
        with running(load_config(site.file(source))) as run:
            eventually(lambda: site.sampled(site.pump) >= 3)
            assert site.sampled(site.probe) == 0
            line.silent.clear()
            eventually(lambda: site.sampled(site.probe))
            site.link.mend()
            eventually(lambda: [-20] in site.stored("soil_temp_c", site.probe))
    assert len(site.stored("t", site.pump)) > 3
    assert next(iter(run.health.sources.values())).bad >= 3


class SixHours:
    """A source that samples every ten minutes of a board's time."""

    name = "six hours"

    def __init__(self, board, device):
        self._board, self._device = board, device

    def read(self, position, *, follow, stop):
        for n in range(36):
            yield Chunk(samples=[Sample(self._device, {"n": n})])
            self._board.uptime_s += 600


def sample_offline(site, board, *, then=lambda: None):
    site.link.cut()
    config = site.config(SixHours(board, site.pump), trust_clock=False)
    with running(config, board):
        eventually(lambda: board.uptime_s == 6 * 3600)
        then()
    site.link.mend()


@pytest.mark.parametrize(
    ("believed_s", "repaired"), [(0, True), (MARCH_S - 2 * 86400, True), (MARCH_S, False)]
)
def test_times_from_before_the_clock_synced_are_repaired_and_flagged(site, believed_s, repaired):
    board = Board("first", MARCH_S, believed_s)
    sample_offline(site, board, then=board.sync)
    # Even a reboot before the link returns does not undo the repair.
    Agent(site.config(trust_clock=False), Board("second", 0, 0)).run(until_drained=True)
    expected = [[MARCH_S + 600 * n, repaired] for n in range(36)]
    assert site.stored("epoch(t), time_repaired") == expected


def test_without_ntp_the_store_tells_the_time(site):
    board = Board("first", None, 0)
    sample_offline(site, board)
    before_s = time.time()
    health = Agent(site.config(trust_clock=False), board).run(until_drained=True)
    times, flags = zip(*site.stored("epoch(t), time_repaired"), strict=True)
    assert before_s - 2 <= times[0] + 6 * 3600 <= time.time() + 15
    assert {later - earlier for earlier, later in pairwise(times)} == {600}
    assert (set(flags), health.clock) == ({True}, "repaired")


def test_a_boot_that_never_synced_is_set_aside_as_time_unknown(site):
    sample_offline(site, Board("first", MARCH_S, MARCH_S - 2 * 86400))
    health = Agent(site.config(trust_clock=False), Board("second", 0, 0)).run(until_drained=True)
    assert health.devices == {site.pump: Account(36, 36, 0, 0)}
    assert site.stored("t") == []
    assert site.stored("reason", view="rejects") == [["time unknown"]] * 36


MOODY_PROBE = """
run=$(cat runs 2>/dev/null || echo 0); echo $((run + 1)) > runs
echo "{\\"n\\": $run}"
case $run in
  0) printf '{"n": 9'; exit 1 ;;
  1) printf '\\377 noise\\n'; sleep 600 ;;
  2) kill -9 $$ ;;
esac
"""


def test_a_command_that_stammers_hangs_and_dies_is_brought_back(site):
    source = {"kind": "command", "command": ["sh", "-c", MOODY_PROBE], "device": site.probe}
    with running(load_config(site.file(source | {"silence_s": 2}))) as run:
        eventually(lambda: site.numbers() == [0, 1, 2, 3])
    # Half a line, noise, and three failures.
    assert run.health.sources["sh"].bad == 5


def test_a_csv_that_appears_grows_and_is_rotated_is_followed(site):
    with running(load_config(site.file(CSV))):
        site.write_rows(range(3))
        eventually(lambda: site.sampled(f"{site.name}-000") == 3)
        with (site.folder / "readings.csv").open("a") as old:
            (site.folder / "readings.csv").rename(site.folder / "readings.csv.1")
            old.write(f"{site.name}-000,{MARCH_S + 3},3\n")
        site.write_rows(range(4, 6))
        eventually(lambda: site.numbers() == list(range(6)))


def test_a_meter_that_resets_and_is_replaced_shows_no_spike(site):
    (site.folder / "meter.toml").write_text(
        '[channels.water_l]\naddress = 0\ntype = "uint32"\nword_order = "big"'
    )
    # Ten litres an hour. It resets in the ninth hour, and a used meter is fitted in the 17th.
    totals = [*range(70_000, 70_080, 10), *range(10, 90, 10), *range(900_000, 900_080, 10)]
    board = Board("first", MARCH_S, None)
    with serving("tcp", {1: PROBE}) as line:
        devices = [{"id": site.pump, "profile": "meter.toml"}]
        config = load_config(site.file(line.settings | {"devices": devices, "timeout_s": 20}))
        meter = config.sources[0]

        class Hourly:
            name = "hourly"

            def read(self, position, *, follow, stop):
                for hour, total in enumerate(totals):
                    board.uptime_s, line.registers[1] = 3600 * hour + 1800, divmod(total, 65536)
                    yield from meter.read(position, follow=False, stop=stop)

        Agent(config._replace(sources=[Hourly()]), board).run(until_drained=True)
    assert site.stored("water_l") == [[total] for total in totals]
    query = f"select water_l_total, water_l_resets from device_days where device = '{site.pump}'"
    assert eventually(lambda: site.store.sql(query).to_numpy().tolist()) == [[220, 2]]


def test_check_shows_each_part_and_works_without_a_signal(site, capsys):
    with serving("tcp", {1: PROBE}) as line:
        devices = [{"id": site.probe, "profile": PROBE_PROFILE}]
        file = str(site.file(line.settings | {"devices": devices, "timeout_s": 20}))
        assert main(["check", "--config", file]) == 0
        online = capsys.readouterr()
        site.link.cut()
        assert main(["check", "--config", file]) == 1
        offline = capsys.readouterr()
    for shown in (online.out, offline.out):
        assert "soil_temp_c (input 1): 0xFFEC = -2 °C" in shown
        assert "EXAMPLE profile" in shown
    assert "receipt  from the store" in online.out
    assert "Faults in: link." in offline.err
    assert not (site.folder / "outbox.db").exists()


def test_a_stopped_agent_exits_cleanly_with_what_it_had(site):
    site.write_rows(range(3))
    with subprocess.Popen([AGENT_COMMAND, "run", "--config", site.file(CSV)]) as agent:
        eventually(lambda: site.numbers() == [0, 1, 2])
        agent.send_signal(signal.SIGTERM)
    assert agent.returncode == 0
