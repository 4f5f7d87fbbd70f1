"""Each form's decoder, under the last part of its topic or URL."""

from shamba_stream.forms import batch, compact, flat, lorawan, openpaygo, senml
from shamba_stream.forms.decoded import Decoder
from shamba_stream.forms.mapping import sample_decoder

FORMS: dict[str, Decoder] = {
    "readings": batch.decode,
    "compact": compact.decode,
    "flat": sample_decoder(flat.samples),
    "senml": sample_decoder(senml.samples),
    "tts": sample_decoder(lorawan.things_stack_samples),
    "chirpstack": sample_decoder(lorawan.chirpstack_samples),
    "openpaygo": sample_decoder(openpaygo.samples),
}
