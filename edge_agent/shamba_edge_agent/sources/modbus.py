"""Polling the devices on one Modbus line, serial (RTU) or TCP."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException, ModbusException
from pymodbus.pdu import PDUexception

from shamba_edge_agent.options import Options
from shamba_edge_agent.sources.profile import BIT_TABLES, Point, Profile, load_profile
from shamba_edge_agent.sources.source import Chunk, Sample, idle_until
from shamba_edge_agent.wire.reading import MAX_CHANNELS, is_name

# Its failures reach the log through the sampler, counted and at a bounded rate.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class _Unit(NamedTuple):
    """One address on the line. Several may report as the same device."""

    device: str
    address: int
    profile: Profile

    def __str__(self) -> str:
        return f"{self.device} at address {self.address}"


class _Round:
    """What one pass over the line has found."""

    def __init__(self) -> None:
        self.began_at = time.monotonic()
        self.values: dict[str, dict[str, float]] = {}
        self.problems: list[str] = []
        self.raw: list[str] = []

    def chunk(self) -> Chunk:
        # Dated from the start of the round, so one device's timeout moves no other's time.
        age_s = time.monotonic() - self.began_at
        samples = [Sample(device, values, age_s) for device, values in self.values.items()]
        return Chunk(samples=samples, problems=self.problems, raw=self.raw)


class ModbusSource:
    """Reads every device's profile once each `every_s`."""

    def __init__(self, options: Options) -> None:
        self._every_s = options.number("every_s", 300, least=0.01)
        self._units = _units(options)
        self.name, self._client = _line(options)

    def read(self, position: str | None, *, follow: bool, stop: threading.Event) -> Iterator[Chunk]:
        due_at = time.monotonic()
        silent: list[_Unit] = []
        with closing(self._client):
            while not stop.is_set():
                found = _Round()
                # Those that were silent last time go last, so that the others do not wait.
                in_order = sorted(self._units, key=silent.__contains__)
                silent = [unit for unit in in_order if not self._poll(unit, found)]
                yield found.chunk()
                if not follow:
                    return
                missed = max(0, (time.monotonic() - due_at) // self._every_s - 1)
                due_at += (1 + missed) * self._every_s
                yield from idle_until(due_at, stop)

    def _poll(self, unit: _Unit, found: _Round) -> bool:
        """Read one unit's points, giving up at the first that gets no answer."""
        if unit.profile.example:
            found.raw.append(f"{unit} has an EXAMPLE profile. Check it against the manual.")
        for point in unit.profile.points:
            where = f"{unit}, {point.channel} ({point.table} {point.address})"
            try:
                words = self._words(unit.address, point)
            except ValueError as error:
                found.problems.append(f"{where}: {error}. Check the profile.")
                continue
            except (ModbusException, OSError) as error:
                # A late answer must not be taken for the next question's.
                self._client.close()
                closed = isinstance(error, ConnectionException | OSError)
                fact = f"{self.name} cannot be opened" if closed else "no answer"
                found.problems.append(f"{unit}: {fact}. Check its power, wiring and address.")
                return False
            value = point.decode(words)
            meaning = "no value" if value is None else f"{value:.15g} {point.unit}"
            found.raw.append(f"{where}: {' '.join(f'0x{w:04X}' for w in words)} = {meaning}")
            if value is not None:
                found.values.setdefault(unit.device, {})[point.channel] = value
        return True

    def _words(self, address: int, point: Point) -> list[int]:
        request = {
            "holding": self._client.read_holding_registers,
            "input": self._client.read_input_registers,
            "coil": self._client.read_coils,
            "discrete": self._client.read_discrete_inputs,
        }[point.table]
        answer = request(point.address, count=point.registers, device_id=address)
        if isinstance(answer, PDUexception):
            raise ValueError(f"the device gave Modbus exception {answer.exception_code}")
        words = list(map(int, answer.bits[:1])) if point.table in BIT_TABLES else answer.registers
        if len(words) != point.registers:
            raise ValueError(f"the device gave {len(words)} registers for {point.registers}")
        return list(words)


def _line(options: Options) -> tuple[str, ModbusSerialClient | ModbusTcpClient]:
    timeout_s = options.number("timeout_s", 1, least=0.01)
    retries = options.integer("retries", 1, within=range(6))
    if options.has("serial") == options.has("host"):
        options.fail("serial", 'or host must be set, but not both. Try serial = "/dev/ttyUSB0"')
    if options.has("host"):
        host, port = options.text("host"), options.integer("port", 502, within=range(1, 65536))
        return f"{host}:{port}", ModbusTcpClient(
            host, port=port, timeout=timeout_s, retries=retries
        )
    try:
        client = ModbusSerialClient(
            str(options.path("serial")),
            baudrate=options.integer("baud", 9600, within=range(300, 1_000_001)),
            parity=options.choice("parity", ("none", "even", "odd"), "none")[0].upper(),
            stopbits=options.integer("stop_bits", 1, within=range(1, 3)),
            timeout=timeout_s,
            retries=retries,
        )
    except RuntimeError:
        options.fail("serial", "needs a driver: pip install pyserial")
    return options.text("serial"), client


def _units(options: Options) -> list[_Unit]:
    units = []
    channels: dict[str, list[str]] = {}
    for table in options.tables("devices"):
        unit = _Unit(
            device=table.text("id"),
            address=table.integer("address", 1, within=range(256)),
            profile=load_profile(table.path("profile")),
        )
        table.finish()
        if not is_name(unit.device):
            table.fail("id", "must be short, printable text")
        names = channels.setdefault(unit.device, [])
        names += [point.channel for point in unit.profile.points]
        if len(set(names)) < len(names) or len(names) > MAX_CHANNELS:
            table.fail("id", "has a channel twice, or too many. Give this device its own id")
        units.append(unit)
    if not units:
        options.fail("devices", "is missing. Add a [[sources.devices]] table")
    return units
