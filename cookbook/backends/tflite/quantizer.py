"""Int8 for TFLite, through ai-edge-quantizer, with our ranges. Inputs and outputs stay float."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph, narrowed
from cookbook.backends.quantizer import (
    MOST_BIAS_STEPS,
    Operator,
    Quantizer,
    QuantLayer,
    int8_layers,
    int8_regions,
    is_scale,
    numbered,
    qparams_of,
    range_of,
)
from cookbook.backends.tflite.tracer import module_of, open_unfused
from cookbook.core.errors import CheckError
from cookbook.core.processes import quietly

with quietly():
    from ai_edge_quantizer import calibrator, qtyping, quantizer, recipe, recipe_manager
    from ai_edge_quantizer.utils import qsv_utils

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_PASSTHROUGH = (
    *("ADD", "MUL", "CONCATENATION", "PAD", "PADV2", "RESHAPE", "TRANSPOSE"),
    *("MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN", "HARD_SWISH", "LOGISTIC", "RELU"),
)


class TfliteQuantizer(Quantizer):
    def __init__(self, graph: Graph) -> None:
        self._file, self.runner = graph.path, open_unfused(graph)
        interpreter = self.runner.interpreter
        self._tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
        details = interpreter._get_ops_details()
        # Our own short names: TFLite's run to hundreds of characters.
        ends = interpreter.get_input_details()
        self.names = {end["index"]: f"input {at}" for at, end in enumerate(ends)}
        self.operators: list[Operator] = []
        self.kinds: dict[str, str] = {}
        self._biased: dict[str, list[int]] = {}  # a layer's input, weights and bias
        self.layers: dict[str, QuantLayer] = {}
        for name, detail in zip(numbered(map(self._name, details)), details, strict=True):
            kind = detail["op_name"]
            inputs, writes = detail["inputs"].tolist(), detail["outputs"].tolist()
            reads = [index for index in inputs if index in self.names]
            if not reads:
                continue
            self.names |= {out: f"{name}/{at}" if at else name for at, out in enumerate(writes)}
            self.operators.append(
                Operator(name, reads, writes, kind in _PASSTHROUGH or is_scale(name))
            )
            self.kinds[name] = kind
            if kind in _LAYERS and len(inputs) == 3 and inputs[2] >= 0:
                self._biased[name] = inputs
            if kind in _LAYERS and reads == inputs[:1] and not is_scale(name):
                size = math.prod(self._tensors[inputs[1]]["shape"].tolist())
                self.layers[name] = QuantLayer(size, kind != "FULLY_CONNECTED")

    def observe(self, sample: Arrays) -> Iterator[tuple[str, NDArray[Any]]]:
        self.runner.run(sample)
        for index in self._static_tensors(int8_regions(self.operators, self.layers)):
            yield self.names[index], self.runner.interpreter.get_tensor(index)

    def write(self, plan: Quantization, path: Path) -> None:
        chosen, static = int8_layers(self.layers, plan), plan.activations == "static"
        chosen = int8_regions(self.operators, chosen) if static else chosen
        grain = qtyping.QuantGranularity["TENSORWISE" if plan.weight_scales else "CHANNELWISE"]
        ranges = self._ranges(plan, self._static_tensors(chosen) if static else ())
        try:
            with quietly():
                tool = quantizer.Quantizer(self._float_model(plan, chosen))
                for operator in (each for each in self.operators if each.name in chosen):
                    scope = f"^{re.escape(self._tensors[operator.writes[0]]['name'])};$"
                    kind = qtyping.TFLOperationName(self.kinds[operator.name])
                    if static:
                        tool.add_static_config(scope, kind, 8, 8, grain)
                    else:
                        tool.add_dynamic_config(scope, kind, 8, grain)
                path.write_bytes(tool.quantize(ranges or None).quantized_model)
        except (ValueError, RuntimeError, KeyError) as error:
            raise CheckError(f"TFLite's quantizer failed: {error}") from error

    def _ranges(self, plan: Quantization, indices: Iterable[int]) -> dict[str, Any]:
        ranges = {}
        for index in indices:
            tensor, ends = self._tensors[index], range_of(plan, self.names[index])
            low, high = (np.full([1] * len(tensor["shape"]), end, np.float32) for end in ends)
            ranges[tensor["name"]] = {"min": low, "max": high}
        return ranges

    def _float_model(self, plan: Quantization, chosen: Collection[str]) -> bytearray:
        """Return the file, in which after a repair each dead channel has one tiny weight.

        The quantizer takes a bias's step from the weights. With weights of nearly 0, the bias
        overflows its 32 bits and changes its sign, without a word.
        """
        data = bytearray(self._file.read_bytes())
        model = schema.Model.GetRootAs(data, 0)

        def values(index: int) -> Any:
            stored = model.Buffers(model.Subgraphs(0).Tensors(index).Buffer())
            return stored.DataAsNumpy().view("<f4") if stored.DataLength() else None

        for name in self._biased.keys() & chosen if plan.repair else ():
            source, kernel, bias = self._biased[name]
            weights, shifts = values(kernel), values(bias)
            if weights is None or shifts is None:
                continue
            is_depthwise = self.kinds[name] == "DEPTHWISE_CONV_2D"
            rows = (
                weights.reshape(-1, len(shifts)).T
                if is_depthwise
                else weights.reshape(len(shifts), -1)
            )
            step = qparams_of(plan, self.names[source]).scale
            least = 127 * np.abs(shifts) / step / MOST_BIAS_STEPS
            dead = np.abs(rows).max(axis=1) < least
            rows[dead, 0] = least[dead]
        return data

    def _name(self, detail: dict[str, Any]) -> str:
        # The graph's own outputs have lost their module's name, which the weights still have.
        tensors = [self._tensors[at] for at in (detail["outputs"][0], *detail["inputs"][1:2])]
        if is_scale(tensors[0]["name"]):
            return str(tensors[0]["name"])
        module = next(filter(None, (module_of(tensor["name"]) for tensor in tensors)), "output")
        return module if detail["op_name"] in _LAYERS else f"{module}:{detail['op_name']}"

    def _static_tensors(self, chosen: set[str]) -> list[Any]:
        ends = (i for op in self.operators if op.name in chosen for i in (*op.reads, *op.writes))
        return list(dict.fromkeys(ends))


class WholeQuantizer(TfliteQuantizer):
    """Makes every operator int8, and the inputs and outputs too, as a microcontroller needs."""

    def write(self, plan: Quantization, path: Path) -> None:
        ranges = self._ranges(plan, self._static_tensors(set()))
        try:
            with quietly():
                model = self._float_model(plan, self.kinds)
                result = quantizer.Quantizer(model, recipe.static_wi8_ai8()).quantize(ranges)
        except (ValueError, RuntimeError, KeyError) as error:
            raise CheckError(f"The model cannot be made int8: {error}.") from error
        path.write_bytes(result.quantized_model)

    def _static_tensors(self, chosen: set[str]) -> list[Any]:
        return [index for index in self.names if self._tensors[index]["dtype"] == np.float32]


def quantize_tflite(file: Path, samples: Sequence[Arrays], log: Path) -> bytes:
    """Return a float model as full int8, by the stock recipe, with min-max ranges."""
    rows = [{f"args_{at}": a for at, a in enumerate(narrowed(sample))} for sample in samples]
    with quietly(log):
        plan, manager = recipe.static_wi8_ai8(), recipe_manager.RecipeManager()
        manager.load_quantization_recipe(plan)
        try:
            # Its default is a moving average of the samples' ranges, which clips small tensors.
            ranges = calibrator.Calibrator(str(file), qsv_update_func=qsv_utils.min_max_update)
            ranges.calibrate({"serving_default": rows}, manager)
            result = quantizer.Quantizer(str(file), plan).quantize(ranges.get_model_qsvs())
            return bytes(result.quantized_model)
        except (ValueError, RuntimeError, KeyError) as error:
            raise CheckError(f"The model cannot be made int8: {error}.", log=log) from error


QUANTIZER = TfliteQuantizer
