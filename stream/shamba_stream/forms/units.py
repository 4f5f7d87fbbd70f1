"""Conversion between the units that devices commonly name, SenML's among them."""

from typing import NamedTuple


class _Unit(NamedTuple):
    quantity: str
    scale: float = 1
    offset: float = 0


_SPELLINGS = {
    _Unit("temperature"): ("°C", "℃", "Cel", "C", "degC"),
    _Unit("temperature", 1, -273.15): ("K",),
    _Unit("temperature", 5 / 9, -160 / 9): ("°F", "degF"),
    _Unit("share"): ("%", "%RH", "%EL", "/100"),
    _Unit("share", 100): ("/",),
    _Unit("flow"): ("L/min", "l/min", "lpm"),
    _Unit("flow", 60): ("L/s", "l/s"),
    _Unit("flow", 1 / 60): ("L/h", "l/h"),
    _Unit("flow", 60_000): ("m3/s",),
    _Unit("flow", 1000 / 60): ("m3/h", "m³/h"),
    _Unit("volume"): ("L", "l"),
    _Unit("volume", 1000): ("m3", "m³"),
    _Unit("power"): ("W",),
    _Unit("power", 1000): ("kW",),
    _Unit("energy"): ("Wh",),
    _Unit("energy", 1000): ("kWh",),
    _Unit("energy", 1 / 3600): ("J",),
    _Unit("voltage"): ("V",),
    _Unit("voltage", 0.001): ("mV",),
    _Unit("current"): ("A",),
    _Unit("current", 0.001): ("mA",),
}
_UNITS = {name: unit for unit, names in _SPELLINGS.items() for name in names}


def is_known(unit: str) -> bool:
    """Say whether a unit can be converted to others."""
    return unit in _UNITS


def convert(value: float, unit: str, to: str) -> float | None:
    """Give a value in another unit, or None if it cannot be. Without both, it stays as it is."""
    source, target = _UNITS.get(unit), _UNITS.get(to)
    if not unit or not to or unit == to or (source and source == target):
        return value
    if source is None or target is None or source.quantity != target.quantity:
        return None
    return (value * source.scale + source.offset - target.offset) / target.scale
