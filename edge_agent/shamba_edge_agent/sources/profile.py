"""Device profiles: which Modbus registers hold which channels, and how to decode them."""

import math
import struct
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from shamba_edge_agent.options import Options
from shamba_edge_agent.wire.reading import MAX_CHANNELS, is_name

_LARGEST_SINGLE = 3.4028235e38

TYPES = {
    "uint16": "H",
    "int16": "h",
    "uint32": "I",
    "int32": "i",
    "uint64": "Q",
    "int64": "q",
    "float32": "f",
    "float64": "d",
}
REGISTER_TABLES = ("holding", "input")
BIT_TABLES = ("coil", "discrete")
_ORDERS = ("big", "little")


class Point(NamedTuple):
    """Where one channel lies in a device, and what its words mean."""

    channel: str
    table: str
    address: int
    type: str
    word_order: str
    bit: int | None
    scale: Decimal
    offset: Decimal
    resolution: Decimal | None
    sentinels: Sequence[float]
    unit: str

    @property
    def registers(self) -> int:
        """The number of 16-bit registers that it takes."""
        return struct.calcsize(f">{TYPES[self.type]}") // 2

    def decode(self, words: Sequence[int]) -> float | None:
        """Return the value in these registers, or None if the device says that it has none."""
        ordered = words if self.word_order == "big" else reversed(words)
        data = struct.pack(f">{self.registers}H", *ordered)
        (number,) = struct.unpack(f">{TYPES[self.type]}", data)
        if not math.isfinite(number):
            return None
        # Decimals, so that 182 x 0.1 is 18.2 and not 18.200000000000003.
        exact = _shortest_decimal(number) if self.type == "float32" else Decimal(repr(number))
        # Manuals give a sentinel as a value (-32768) or as a bit pattern (0x8000).
        if float(exact) in self.sentinels or int.from_bytes(data) in self.sentinels:
            return None
        if self.bit is not None:
            exact = Decimal(int.from_bytes(data) >> self.bit & 1)
        scaled = exact * self.scale + self.offset
        if self.resolution is not None:
            scaled = round(scaled / self.resolution) * self.resolution
        return float(scaled) if math.isfinite(scaled) else None


class Profile(NamedTuple):
    """A kind of device. An `example` describes no real product."""

    example: bool
    points: list[Point]


def load_profile(file: Path) -> Profile:
    """Read and check a profile file."""
    options = Options.load(file)
    channels = options.table("channels")
    if not 0 < len(channels.names()) <= MAX_CHANNELS or not all(map(is_name, channels.names())):
        options.fail("channels", f"must hold 1 to {MAX_CHANNELS} tables like [channels.flow_lpm]")
    points = [_point(name, channels.table(name)) for name in channels.names()]
    profile = Profile(options.flag("example", False), points)
    options.finish()
    return profile


def _point(channel: str, options: Options) -> Point:
    table = options.choice("table", REGISTER_TABLES + BIT_TABLES, "holding")
    # Neither has a default: a wrong guess gives plausible nonsense, such as 65516 for -20.
    kind = "uint16" if table in BIT_TABLES else options.choice("type", TYPES)
    word_order = options.choice("word_order", _ORDERS, "big" if kind.endswith("16") else None)
    bits = 8 * struct.calcsize(f">{TYPES[kind]}")
    resolution = None
    if options.has("resolution"):
        resolution = Decimal(repr(options.number("resolution", least=1e-12)))
    point = Point(
        channel=channel,
        table=table,
        address=options.integer("address", within=range(65537 - bits // 16)),
        type=kind,
        word_order=word_order,
        bit=options.integer("bit", within=range(bits)) if options.has("bit") else None,
        scale=Decimal(repr(options.number("scale", 1))),
        offset=Decimal(repr(options.number("offset", 0))),
        resolution=resolution,
        sentinels=options.numbers("sentinel"),
        unit=options.text("unit", ""),
    )
    options.finish()
    return point


def _shortest_decimal(single: float) -> Decimal:
    """Return the shortest decimal that is this float32: 18.2, not 18.200000762939453."""
    for digits in range(1, 9):
        text = f"{single:.{digits}g}"
        # Near the largest single, a rounded text may lie beyond it.
        fits = abs(float(text)) <= _LARGEST_SINGLE
        if fits and struct.unpack("f", struct.pack("f", float(text)))[0] == single:
            return Decimal(text)
    return Decimal(f"{single:.9g}")
