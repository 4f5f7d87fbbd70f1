"""Proof that a graph gives the answers of the model that it was exported from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shamba_featurestore.errors import ShambaError
from shamba_models.bundle.probes import Arrays, probes
from shamba_models.graphs.runtime import Session

if TYPE_CHECKING:
    import onnx

TOLERANCE = 1e-4
OUTPUT = "probabilities"
_ROWS_ALONE = 8


@dataclass(frozen=True)
class Reference:
    """Real inputs by the graph's names for them, and what the trained model says.

    With neither `predict` nor `recorded`, a graph can only be checked against itself.
    """

    inputs: Arrays
    predict: Callable[[Arrays], ArrayLike] | None = None
    """The trained model's probabilities for any inputs, shaped like the graph's."""
    recorded: ArrayLike | None = None
    """Its probabilities for `inputs`, where the model itself is not at hand."""


def check_parity(graph: bytes, reference: Reference, subject: str = "The model") -> None:
    """Refuse a graph that fails or disagrees on gaps, near a threshold or at batch size 1."""
    proto, session = load_graph(graph, subject)

    def answer(inputs: Arrays, where: str, batch_size: int = 128) -> NDArray[np.float32]:
        try:
            found = session.run(inputs, batch_size=batch_size)[OUTPUT]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise _refusal(subject, f"fails on {where} ({error})") from error
        if found.dtype.kind != "f":
            raise _refusal(subject, f"gives {OUTPUT} that are not floats (is zipmap on?)")
        rows = len(inputs[session.inputs[0]])
        if len(found) != rows or not np.all((found >= -TOLERANCE) & (found <= 1 + TOLERANCE)):
            raise _refusal(subject, f"does not give every row a probability on {where}")
        return found

    def compare(found: NDArray[np.float32], expected: ArrayLike, other: str) -> None:
        if np.shape(expected) != found.shape:
            raise _refusal(subject, f"gives shape {found.shape}, unlike {other}")
        gap = np.abs(found - np.asarray(expected)).max()
        if not gap <= TOLERANCE:
            raise _refusal(subject, f"differs by {gap:.2g} from {other}")

    if reference.recorded is not None:
        found = answer(reference.inputs, "the recorded rows")
        compare(found, reference.recorded, "the recorded answers")
    for where, inputs in probes(proto.graph, reference.inputs):
        found = answer(inputs, where)
        if reference.predict is not None:
            compare(found, reference.predict(inputs), f"the trained model on {where}")
        few = {name: array[:_ROWS_ALONE] for name, array in inputs.items()}
        alone = answer(few, f"{where} at batch size 1", batch_size=1)
        compare(alone, found[:_ROWS_ALONE], f"itself at batch size 1, on {where}")


def load_graph(graph: bytes, subject: str) -> tuple[onnx.ModelProto, Session]:
    """Load a graph from any source, or say what is wrong with it."""
    # Importing onnx takes most of a second, and serving a registered model does not need it.
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        proto = onnx.load_from_string(graph)
    except DecodeError as error:
        raise ShambaError(f"{subject} is not an ONNX file. Export the model again.") from error
    if any(tensor.data_location == tensor.EXTERNAL for tensor in proto.graph.initializer):
        raise _refusal(subject, "keeps its weights in other files")
    try:
        session = Session(graph)
    except Exception as error:  # as above
        raise _refusal(subject, f"cannot be loaded ({error})") from error
    if OUTPUT not in session.outputs:
        raise _refusal(subject, f"has no output named {OUTPUT}, only {', '.join(session.outputs)}")
    return proto, session


def _refusal(subject: str, fact: str) -> ShambaError:
    return ShambaError(
        f"{subject}: its ONNX graph {fact}, so it was not registered. "
        "Correct the export; docs/models.md says what a graph must do."
    )
