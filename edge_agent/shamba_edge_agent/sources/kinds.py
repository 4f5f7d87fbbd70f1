"""The kinds of source that a configuration file can name."""

from collections.abc import Callable

from shamba_edge_agent.options import Options
from shamba_edge_agent.sources.csv_file import CsvSource
from shamba_edge_agent.sources.source import Source
from shamba_edge_agent.wire.reading import MAX_NAME_BYTES, is_name


# These two import their drivers late: other gateways need not spend the memory.
def _command_source(options: Options) -> Source:
    from shamba_edge_agent.sources.command import CommandSource

    return CommandSource(options)


def _modbus_source(options: Options) -> Source:
    try:
        from shamba_edge_agent.sources.modbus import ModbusSource
    except ModuleNotFoundError:
        options.fail("kind", 'is "modbus", which needs: pip install pymodbus pyserial')
    return ModbusSource(options)


SOURCES: dict[str, Callable[[Options], Source]] = {
    "csv": CsvSource,
    "command": _command_source,
    "modbus": _modbus_source,
}


def build_source(options: Options) -> Source:
    """Return the source that a [[sources]] table describes."""
    source = SOURCES[options.choice("kind", SOURCES)](options)
    source.name = options.text("name", source.name)
    if not is_name(source.name):
        options.fail("name", f"must be set, to at most {MAX_NAME_BYTES} printable characters")
    options.finish()
    return source
