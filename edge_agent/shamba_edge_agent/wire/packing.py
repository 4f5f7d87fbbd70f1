"""The compact encoding's building blocks: varints, names and bit-packed differences."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import MAX_INTEGER, MAX_NAME_BYTES, is_name

# A field this wide lies within eight bytes wherever it starts, so one load fetches it.
MAX_WIDTH = 56
_MAX_VARINT_BITS = 56


# Runs and columns are plain tuples: building named ones took a third of the time of parsing.
Run = tuple[int, int, int, int, bytes]
"""Length, first, step, width, fields. Each integer is the last, plus the step, plus its field."""


def unpack(packed: Run) -> list[int]:
    """Return the integers of a run."""
    length, first, step, width, fields = packed
    digits = f"{int.from_bytes(fields):0{len(fields) * 8}b}"
    steps = (step + int(digits[i * width : (i + 1) * width] or "0", 2) for i in range(length - 1))
    integers = list(accumulate(steps, initial=first))
    if max(map(abs, integers)) >= MAX_INTEGER:
        raise WireError("An integer reaches 2^53. Send such values as doubles.")
    return integers


def varint(number: int) -> bytes:
    """Return a whole number as seven bits a byte, low bits first."""
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def signed(number: int) -> bytes:
    """Return an integer as a zigzag varint, which keeps small negatives short."""
    return varint(2 * number if number >= 0 else -2 * number - 1)


def name(text: str) -> bytes:
    """Return a name as its length and its UTF-8."""
    if not is_name(text):
        raise WireError(f"{text[:40]!r} is not 1 to {MAX_NAME_BYTES} bytes of printable text.")
    encoded = text.encode()
    return bytes([len(encoded)]) + encoded


def bits(fields: Sequence[int], width: int) -> bytes:
    """Return fields of `width` bits each, high bit first, padded with zeros to whole bytes."""
    if width == 0:
        return b""
    text = "".join(map(f"{{:0{width}b}}".format, fields))
    text += "0" * (-len(text) % 8)
    return int(text, 2).to_bytes(len(text) // 8)


def run(integers: Sequence[int]) -> bytes:
    """Return integers as their first and their differences. A steady series takes no bits."""
    steps = [after - before for before, after in pairwise(integers)]
    if not steps:
        return signed(integers[0])
    least = min(steps)
    width = (max(steps) - least).bit_length()
    fields = bits([step - least for step in steps], width)
    return signed(integers[0]) + signed(least) + bytes([width]) + fields


# Each reader takes a place in a message, and gives what is there with the place after it. A read
# past the end raises IndexError. They make few calls, as the cloud runs them for every column.


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Read a varint."""
    number = shift = 0
    while (byte := data[at]) > 0x7F:
        number |= (byte & 0x7F) << shift
        shift += 7
        at += 1
        if shift >= _MAX_VARINT_BITS:
            raise WireError("A varint is longer than eight bytes.")
    return number | byte << shift, at + 1


def read_bytes(data: bytes, at: int, size: int) -> tuple[bytes, int]:
    """Read so many bytes."""
    if (end := at + size) > len(data):
        raise IndexError
    return data[at:end], end


def read_name(data: bytes, at: int) -> tuple[str, int]:
    """Read a name."""
    encoded, at = read_bytes(data, at + 1, data[at])
    # Bytes that are not UTF-8 become surrogates, which are not printable.
    if not is_name(text := encoded.decode("utf-8", "surrogateescape")):
        raise WireError(f"A name is not 1 to {MAX_NAME_BYTES} bytes of printable UTF-8.")
    return text, at


def read_run(data: bytes, at: int, length: int) -> tuple[Run, int]:
    """Read a run of so many integers, leaving it packed."""
    first, at = read_varint(data, at)
    first = (first >> 1) ^ -(first & 1)
    if length == 1:
        return (1, first, 0, 0, b""), at
    step, at = read_varint(data, at)
    if (width := data[at]) > MAX_WIDTH:
        raise WireError(f"Fields of {width} bits are wider than the limit of {MAX_WIDTH}.")
    if (end := at + 1 + ((length - 1) * width + 7) // 8) > len(data):
        raise IndexError
    return (length, first, (step >> 1) ^ -(step & 1), width, data[at + 1 : end]), end
