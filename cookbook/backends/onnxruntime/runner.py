"""ONNX Runtime on the CPU."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from cookbook.backends.graph import Arrays, Graph, TensorSpec, checked_inputs
from cookbook.core.errors import InputError

onnxruntime.disable_telemetry_events()

_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_FATAL_ONLY = 4  # every error is raised too


class OnnxRunner:
    """One copy of the weights, which any number of threads may run at once."""

    def __init__(
        self,
        graph: Path | bytes,
        *,
        threads: int,
        profile: Path | None = None,
        callers: int = 1,
        prepack_weights: bool = True,
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_ONLY
        # Idle workers would otherwise spin on cores that other work needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Within a run too, where OpenMP's variable says that the cores are shared.
        if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive":
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not prepack_weights:
            options.add_session_config_entry("session.disable_prepacking", "1")
        # Planned buffers are held for a whole run, once for each caller. The arena needs less.
        options.enable_mem_pattern = options.enable_mem_reuse = callers == 1
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        try:
            self.session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exceptions share no other base
            name = graph if isinstance(graph, Path) else "the graph"
            raise InputError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {name}: {error}",
                "Upgrade onnxruntime, or build the bundle again with this version.",
            ) from error
        self.inputs = {
            tensor.name: TensorSpec(
                tuple(size if isinstance(size, int) else None for size in tensor.shape),
                np.dtype(_DTYPES.get(tensor.type, tensor.type[len("tensor(") : -1])),
            )
            for tensor in self.session.get_inputs()
        }
        self._outputs = [tensor.name for tensor in self.session.get_outputs()]

    def run(self, arrays: Arrays) -> Arrays:
        checked = checked_inputs(self.inputs, arrays)
        try:
            results = self.session.run(self._outputs, checked)
        except Exception as error:
            raise InputError(f"ONNX Runtime failed on these inputs: {error}") from error
        return {name: np.array(result) for name, result in zip(self._outputs, results, strict=True)}


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> OnnxRunner:
    return OnnxRunner(graph.path, threads=threads, callers=callers, prepack_weights=prepack_weights)


def bare_call(runner: OnnxRunner, arrays: Arrays) -> Callable[[], object]:
    return lambda: runner.session.run(None, arrays)
