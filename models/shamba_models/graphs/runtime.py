"""Run ONNX models on the CPU. Import onnxruntime through here, so that telemetry is off."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

# The library reads this once, as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

if TYPE_CHECKING:
    import onnx

_ERRORS_ONLY = 3


class Session:
    """A loaded model. Safe to share between threads; `threads=0` uses every core."""

    def __init__(self, model: onnx.ModelProto | bytes, *, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _ERRORS_ONLY
        # Idle workers that spin would take cores from intake and the API.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model if isinstance(model, bytes) else model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )
        self.inputs: list[str] = [value.name for value in self._session.get_inputs()]
        self.outputs: list[str] = [value.name for value in self._session.get_outputs()]

    def run(
        self, inputs: Mapping[str, NDArray[np.generic]], *, batch_size: int = 128
    ) -> dict[str, NDArray[np.float32]]:
        """Give every output for all rows. Inputs that the model does not take are ignored.

        Rows go through in batches, which bounds memory and keeps the work in the CPU's cache.
        """
        rows = len(inputs[self.inputs[0]])
        if rows == 0:
            # Many operators refuse an empty batch. One blank row shows the outputs' shapes.
            blank = {
                name: np.zeros((1, *inputs[name].shape[1:]), inputs[name].dtype)
                for name in self.inputs
            }
            return {name: output[:0] for name, output in self.run(blank).items()}
        batches = [
            self._session.run(
                None, {name: inputs[name][start : start + batch_size] for name in self.inputs}
            )
            for start in range(0, rows, batch_size)
        ]
        return {
            name: np.concatenate([batch[index] for batch in batches])
            for index, name in enumerate(self.outputs)
        }
