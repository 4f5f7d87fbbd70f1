"""The one error that the wire format's decoders raise."""


class WireError(ValueError):
    """A message does not follow the wire format, or is past one of its limits."""
