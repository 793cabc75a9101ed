"""Editing an ncnn graph. Its int8 layers write floats, so only their inputs need even channels."""

import shutil
from functools import cached_property
from pathlib import Path

import numpy as np

from cookbook.backends.editor import LAYERS, Editor, Floats, Kind, Node, Weights, readers_of
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.ncnn.quantizer import FLOAT_TAG, NcnnQuantizer
from cookbook.backends.ncnn.runner import Line, write_param

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("Split", "ReLU", "Pooling"), "keeps"),
    "HardSwish": "hard_swish",
    "Swish": "silu",
}
_BINARY: dict[int, Kind] = {0: "keeps", 2: "product"}  # sum and product
_SPATIAL_MEAN = {"0=3", "1=0", "-23303=2,1,2", "4=1", "5=1"}
_ACTIVATION, _LEAKY_RELU, _HARD_SWISH = 9, 2, 6  # a layer's setting, and two of its values


class NcnnEditor(Editor):
    rounds_only_inputs = True

    def __init__(self, graph: Graph) -> None:
        self._graph, self._source = graph, NcnnQuantizer(graph)
        lines, layers = self._source.lines, {at: n for n, at in self._source.places.items()}
        self._blocks = {id(n): block for n, block in zip(lines, self._source.blocks, strict=True)}
        self._blobs = {f"{n.name}/{at}": blob for n in lines for at, blob in enumerate(n.writes)}
        names = {blob: name for name, blob in self._blobs.items()}
        self.nodes = []
        for at, line in enumerate(lines):
            reads, writes = ([names[blob] for blob in end] for end in (line.reads, line.writes))
            kind = _kind(line, at in layers)
            self.nodes.append(Node(layers.get(at, line.name), kind, reads, writes, line))
        self.outputs = {names[f"out{at}"] for at in range(len(graph.outputs))}
        self._before: dict[int, list[Line]] = {}  # new layers, by the id of their neighbour
        self._after: dict[int, list[Line]] = {}

    def observe(self, sample: Arrays, tensors: list[str]) -> dict[str, Floats]:
        runner = self._source.runner
        with runner.extractor(sample) as extractor:
            extractor.set_light_mode(False)
            found = {name: runner.extract(extractor, self._blobs[name]) for name in tensors}
        batched = (values[0] if values.ndim == 4 else values for values in found.values())
        return {
            name: each.reshape(len(each), -1) for name, each in zip(found, batched, strict=True)
        }

    def weights(self, layer: Node) -> Weights:
        line = layer.native
        rows, count = line.number(0), line.number(6)
        values = np.frombuffer(self._blocks[id(line)], "<f4", offset=len(FLOAT_TAG))
        kernel = values[:count].reshape(rows, -1, line.number(1) * line.number(11, line.number(1)))
        bias = values[count:] if line.number(5) else np.zeros(rows, np.float32)
        return Weights(kernel, bias, line.number(7, 1))

    def set_weights(self, layer: Node, weights: Weights) -> None:
        line = layer.native
        line.settings = [*(each for each in line.settings if not each.startswith("5=")), "5=1"]
        self._blocks[id(line)] = FLOAT_TAG + weights.kernel.tobytes() + weights.bias.tobytes()

    def scale_input(self, node: Node, at: int, scales: Floats) -> None:
        line, blob = node.native, f"{node.native.reads[at]}/scaled"
        self._before.setdefault(id(line), []).append(self._scale(line.reads[at], blob, scales))
        line.reads[at] = blob

    def open_gate(self, node: Node, scales: Floats) -> None:
        line, blob = node.native, f"{node.native.writes[0]}/unscaled"
        self._after[id(line)] = [self._scale(blob, line.writes[0], np.reciprocal(scales))]
        line.writes[0] = blob

    def save(self, path: Path) -> None:
        """A HardSwish inside its convolution saves a pass, and pooling is quicker than a mean."""
        makers = {node.writes[0]: node for node in self.nodes if node.kind in LAYERS}
        lines: list[Line] = []
        for node in self.nodes:
            line, layer = node.native, makers.get(node.reads[0]) if node.reads else None
            lines += self._before.get(id(line), ())
            if node.kind == "hard_swish" and layer and self._ends_in(layer, node):
                given = dict(setting.split("=") for setting in line.settings)
                shape = f"-23310=2,{given.get('0', '0.2')},{given.get('1', '0.5')}"
                layer.native.settings += [f"{_ACTIVATION}={_HARD_SWISH}", shape]
                layer.native.writes = line.writes
            elif line.operator == "Reduction" and node.kind == "keeps" and self._is_squeeze(node):
                pooled, flat = f"{line.name}/pooled", ["0=1", "1=1", "2=-1"]
                lines.append(Line("Pooling", line.name, line.reads, [pooled], ["0=1", "4=1"]))
                lines.append(Line("Reshape", pooled, [pooled], line.writes, flat))
            else:
                lines.append(line)
            lines += self._after.get(id(line), ())
        write_param(path, lines)
        with path.with_suffix(".bin").open("wb") as stream:
            stream.writelines(self._blocks.get(id(line), b"") for line in lines)
        shutil.copyfile(self._graph.path.with_suffix(".json"), path.with_suffix(".json"))

    def _ends_in(self, layer: Node, activation: Node) -> bool:
        return not layer.native.number(_ACTIVATION) and activation.reads[0] not in self.outputs

    def _is_squeeze(self, mean: Node) -> bool:
        """Return whether a 2-D convolution reads it, which shows that it has three dimensions."""
        return any(reader.kind in LAYERS for reader in self._readers[mean.writes[0]])

    def _scale(self, source: str, output: str, scales: Floats) -> Line:
        line = Line("Scale", f"{source}:Scale", [source], [output], [f"0={len(scales)}"])
        self._blocks[id(line)] = scales.astype("<f4").tobytes()
        return line

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        return readers_of(self.nodes)


def _kind(line: Line, is_layer: bool) -> Kind:
    if is_layer and line.operator in ("Convolution", "ConvolutionDepthWise"):
        if any(each.startswith("18=") for each in line.settings):  # it pads with another value
            return "other"
        if line.number(7, 1) not in (1, line.number(0)):  # a group's channels share a weight scale
            return "other"
        return "convolution" if line.number(_ACTIVATION) <= _LEAKY_RELU else "clamped"
    if line.operator == "BinaryOp" and len(line.reads) == 2:
        return _BINARY.get(line.number(0), "other")
    if line.operator == "Reduction" and set(line.settings) == _SPATIAL_MEAN:
        return "keeps"
    return _KINDS.get(line.operator, "other")


EDITOR = NcnnEditor
