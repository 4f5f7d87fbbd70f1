"""Each form's decoder, under the last part of its topic or URL."""

from shamba_stream.forms import batch, compact, flat, lorawan, openpaygo, senml
from shamba_stream.forms.decoded import Decoder
from shamba_stream.forms.mapping import sample_decoder

FORMS: dict[str, Decoder] = {
    "readings": batch.decode,
    "compact": compact.decode,
    "flat": flat.decode,
    "senml": sample_decoder(senml.samples),
    "tts": sample_decoder(lorawan.things_stack_samples),
    "chirpstack": sample_decoder(lorawan.chirpstack_samples),
    "openpaygo": sample_decoder(openpaygo.samples),
}

# A byte that is read a value at a time takes about this many times the work of one in a batch.
_CAREFUL_COST = 8


def weight(form: str, payload: bytes) -> int:
    """Give the size of a JSON batch that would take as much time and memory as this message."""
    if form == "readings":
        return len(payload)
    return compact.size_as_json(payload) if form == "compact" else _CAREFUL_COST * len(payload)
