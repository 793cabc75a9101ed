"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime

from cookbook.core.errors import InputError
from cookbook.runtimes.runner import Arrays, TensorSpec, checked_inputs

onnxruntime.disable_telemetry_events()

_DTYPES = {"tensor(float)": "float32", "tensor(int64)": "int64"}
_ERRORS_ONLY = 3


class OnnxRunner:
    """One copy of the weights, which any number of threads may run at once."""

    def __init__(self, graph: Path | bytes, *, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _ERRORS_ONLY
        # Idle workers would otherwise spin on cores that other work needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exceptions share no other base
            name = graph if isinstance(graph, Path) else "the graph"
            raise InputError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {name}: {error} "
                "Upgrade onnxruntime, or build the bundle again with this version."
            ) from error
        self.inputs = {
            tensor.name: TensorSpec(tuple(tensor.shape), np.dtype(_DTYPES[tensor.type]))
            for tensor in self._session.get_inputs()
        }
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]

    def run(self, arrays: Arrays) -> Arrays:
        results = self._session.run(self._outputs, checked_inputs(self.inputs, arrays))
        return {name: np.array(result) for name, result in zip(self._outputs, results, strict=True)}
