"""MediaPipe's full-range BlazeFace, read from its .tflite file into torch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch import nn
from torch.nn import functional

from cookbook.core.errors import CheckError

_OP = schema.BuiltinOperator
_LARGEST_ERROR = 1e-2  # in pixels and in logits


class BlazeFace(nn.Module):
    """NCHW pixels in. Out, for each anchor: a box and six landmarks, and a logit."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        model = schema.ModelT.InitFromPackedBuf(file.read_bytes(), 0)
        graph = model.subgraphs[0]
        # The weights are sparse float16. One run unpacks them, and gives outputs to agree with.
        original = Interpreter(
            str(file),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        original.allocate_tensors()
        self._input, self._outputs = int(graph.inputs[0]), [*map(int, graph.outputs)]
        shape = graph.tensors[self._input].shape
        noise = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
        original.set_tensor(self._input, noise)
        original.invoke()

        self.layers = nn.ModuleList()
        self._wiring: list[tuple[list[int], int]] = []
        padded: dict[int, tuple[int, int]] = {}  # a padded tensor's source, and its margin
        for operator in graph.operators:
            named = model.operatorCodes[operator.opcodeIndex]
            code = max(named.builtinCode, named.deprecatedBuiltinCode)
            inputs, output = [*map(int, operator.inputs)], int(operator.outputs[0])
            if code == _OP.PAD:  # always a convolution's, and quicker inside it
                padded[output] = inputs[0], int(original.get_tensor(inputs[1])[1, 0])
            elif code not in (_OP.DENSIFY, _OP.DEQUANTIZE):
                first, margin = padded.get(inputs[0], (inputs[0], 0))
                others = [original.get_tensor(tensor) for tensor in inputs[1:]]
                self.layers.append(_layer(code, operator.builtinOptions, others, margin))
                self._wiring.append((inputs if code == _OP.ADD else [first], output))

        with torch.no_grad():
            found = self(torch.tensor(noise).permute(0, 3, 1, 2))
        for ours, tensor in zip(found, self._outputs, strict=True):
            if (error := np.abs(ours.numpy() - original.get_tensor(tensor)).max()) > _LARGEST_ERROR:
                raise CheckError(f"In torch, {file.name} differs from TFLite by {error:.3g}.")

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = {self._input: pixels}
        for layer, (inputs, output) in zip(self.layers, self._wiring, strict=True):
            values[output] = layer(*(values[tensor] for tensor in inputs))
        return tuple(values[tensor] for tensor in self._outputs)


class _AddRelu(nn.Module):
    def __init__(self, has_relu: bool) -> None:
        super().__init__()
        self.has_relu = has_relu

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return functional.relu(a + b) if self.has_relu else a + b


class _DepthToAnchors(nn.Module):
    """TFLite's DepthToSpace, which orders channels otherwise than PixelShuffle does."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        _, channels, height, width = maps.shape
        cells = maps.permute(0, 2, 3, 1).reshape(height, width, 2, channels // 2)
        return cells.transpose(1, 2).reshape(1, 4 * height * width, channels // 4)


def _layer(code: int, options: Any, constants: list[Any], margin: int) -> nn.Module:
    if code == _OP.ADD:
        return _AddRelu(bool(options.fusedActivationFunction))
    if code == _OP.RESIZE_BILINEAR:
        return nn.Upsample(scale_factor=2, mode="bilinear")
    if code == _OP.DEPTH_TO_SPACE:
        return _DepthToAnchors()
    if code == _OP.RESHAPE:
        return nn.Identity()
    is_depthwise = code == _OP.DEPTHWISE_CONV_2D
    weight = torch.tensor(constants[0]).permute((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
    filters, depth, side, _ = weight.shape
    groups = filters if is_depthwise else 1
    conv = nn.Conv2d(depth * groups, filters, side, options.strideH, margin, groups=groups)
    conv.load_state_dict({"weight": weight, "bias": torch.tensor(constants[1])})
    return nn.Sequential(conv, nn.ReLU()) if options.fusedActivationFunction else conv
