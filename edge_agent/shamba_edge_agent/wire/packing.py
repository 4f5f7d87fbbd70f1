"""The compact encoding's building blocks: varints, names and bit-packed differences."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from shamba_edge_agent.wire.errors import WireError
from shamba_edge_agent.wire.reading import MAX_INTEGER, MAX_NAME_BYTES, is_name

# A field this wide lies within eight bytes wherever it starts, so one load fetches it.
MAX_WIDTH = 56
_MAX_VARINT_BITS = 56


class Run(NamedTuple):
    """Packed integers: `first`, and then each is the last plus `step` plus a `width`-bit field."""

    length: int
    first: int
    step: int
    width: int
    fields: bytes

    def unpack(self) -> list[int]:
        """Return the integers."""
        bits = f"{int.from_bytes(self.fields):0{len(self.fields) * 8}b}"
        steps = (
            self.step + int(bits[i * self.width : (i + 1) * self.width] or "0", 2)
            for i in range(self.length - 1)
        )
        integers = list(accumulate(steps, initial=self.first))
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


class Cursor:
    """Reads those building blocks from a message. Every method raises WireError on bad input."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise WireError("The message ends early.")
        return self._data[start : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def byte(self) -> int:
        try:
            value = self._data[self._at]
        except IndexError:
            raise WireError("The message ends early.") from None
        self._at += 1
        return value

    def varint(self) -> int:
        number = shift = 0
        while (byte := self.byte()) > 0x7F:
            number |= (byte & 0x7F) << shift
            shift += 7
            if shift >= _MAX_VARINT_BITS:
                raise WireError("A varint is longer than eight bytes.")
        return number | byte << shift

    def signed(self) -> int:
        number = self.varint()
        return (number >> 1) ^ -(number & 1)

    def name(self) -> str:
        # Bytes that are not UTF-8 become surrogates, which are not printable.
        text = self.take(self.byte()).decode(errors="surrogateescape")
        if not is_name(text):
            raise WireError(f"A name is not 1 to {MAX_NAME_BYTES} bytes of printable UTF-8.")
        return text

    def run(self, length: int) -> Run:
        first = self.signed()
        if length == 1:
            return Run(1, first, 0, 0, b"")
        step, width = self.signed(), self.byte()
        if width > MAX_WIDTH:
            raise WireError(f"Fields of {width} bits are wider than the limit of {MAX_WIDTH}.")
        return Run(length, first, step, width, self.take(((length - 1) * width + 7) // 8))
