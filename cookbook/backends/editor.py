"""Editing a float CNN in its runtime's own format, so that it rounds better and runs faster."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.quantizer import SCALE, round_channels
from cookbook.core.errors import InputError

Floats = NDArray[np.float32]
# A convolution may end in a ReLU. With any other fused activation it is "clamped".
# "keeps" hands a positive scale on each channel through, as ReLU, padding, pooling and sums do.
Kind = Literal[
    "convolution", "clamped", "keeps", "product", "hard_swish", "silu", "sigmoid", "other"
]
LAYERS = ("convolution", "clamped")
GATED = ("hard_swish", "silu")  # both are x * gate(x)


@dataclass(eq=False)
class Node:
    name: str  # a convolution's is its name as a layer
    kind: Kind
    reads: list[str]  # computed tensors only, by names that outlive the exporter's numbering
    writes: list[str]
    native: Any  # the runtime's own operator; for a SiLU of two operators, its sigmoid's node


class Weights(NamedTuple):
    kernel: Floats  # output channels, input channels of one group, taps
    bias: Floats
    groups: int

    def by_input(self, values: Floats) -> Floats:
        """Spread one value for each input channel, so that it broadcasts against the kernel."""
        rows = len(self.kernel) // self.groups
        return np.repeat(values.reshape(self.groups, -1), rows, axis=0)[:, :, None]


class Editor(ABC):
    """A float32 graph as nodes. The edits collect, and `save` writes them."""

    nodes: list[Node]  # in the order that they run
    outputs: set[str]
    # Whether only what a layer reads is int8. Then a scale after an activation is enough.
    rounds_only_inputs = False
    gate_height = 1  # what a HardSwish's gate rises to, once that is written out

    @property
    def tensors(self) -> list[str]:
        """Return those that a repair may need to observe."""
        known = (node for node in self.nodes if node.kind != "other")
        return list(dict.fromkeys(t for node in known for t in (*node.reads, *node.writes)))

    @abstractmethod
    def observe(self, sample: Arrays, tensors: list[str]) -> dict[str, Floats]:
        """Run the graph as it was loaded, and return these tensors with a row for each channel."""

    @abstractmethod
    def weights(self, layer: Node) -> Weights: ...

    @abstractmethod
    def set_weights(self, layer: Node, weights: Weights) -> None: ...

    @abstractmethod
    def scale_input(self, node: Node, at: int, scales: Floats) -> None:
        """Multiply each channel of `node.reads[at]`, for this node alone."""

    @abstractmethod
    def open_gate(self, node: Node, scales: Floats) -> None:
        """Make an activation write its output over `scales`, given an input over `input_scales`."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write the graph, with what this runtime would leave in float put in another form."""

    def input_scales(self, node: Node, scales: Floats) -> Floats:
        if self.rounds_only_inputs:
            return np.ones_like(scales)
        return scales * np.float32(self.gate_height if node.kind == "hard_swish" else 1)

    def rounded(self, weights: Weights, plan: Quantization) -> Floats:
        """Return the kernel as int8 will hold it."""
        quantized, steps = round_channels(weights.kernel, plan)
        return quantized * steps[:, None, None]


def editor_for(graph: Graph) -> Editor:
    module = graph.runtime.module("editor", f"Repairing for {graph.settings.runtime}")
    editor: Editor = module.EDITOR(graph.on_cpu())
    return editor


def scaled_name(node: Node, at: int = 0) -> str:
    """Name the output of an explicit scale. Quantizers know by `is_scale` that it is no layer."""
    return f"{node.name}{SCALE}{at}"


def readers_of(nodes: list[Node]) -> dict[str, list[Node]]:
    readers = defaultdict(list)
    for node in nodes:
        for tensor in node.reads:
            readers[tensor].append(node)
    return readers


def with_silus(nodes: list[Node], outputs: set[str]) -> list[Node]:
    """Join each sigmoid and its product with its own input into one node."""
    readers, joined = readers_of(nodes), set()
    for gate in (node for node in nodes if node.kind == "sigmoid"):
        after = readers[gate.writes[0]]
        if len(after) == 1 and after[0].kind == "product" and gate.writes[0] not in outputs:
            product = after[0]
            if set(product.reads) == {*gate.reads, *gate.writes}:
                product.kind, product.reads, product.native = "silu", gate.reads, gate
                joined.add(gate)
    return [node for node in nodes if node not in joined]


def tensor_scales(editor: Editor, recorded: dict[str, Floats]) -> dict[str, Floats]:
    """Add the scales that follow from the recorded ones: those before each opened gate."""
    scales = dict(recorded)
    for node in editor.nodes:
        if node.kind in GATED and node.writes[0] in recorded:
            scales[node.reads[0]] = editor.input_scales(node, recorded[node.writes[0]])
    return scales


def scaled_weights(editor: Editor, layer: Node, scales: dict[str, Floats]) -> Weights:
    """Return the weights that read and write tensors which were divided by their scales."""
    weights = editor.weights(layer)
    kernel, bias = weights.kernel, weights.bias
    if (before := scales.get(layer.reads[0])) is not None:
        kernel = kernel * weights.by_input(before)
    if (after := scales.get(layer.writes[0])) is not None:
        kernel, bias = kernel / after[:, None, None], bias / after
    return Weights(kernel, bias, weights.groups)


def write_repaired(graph: Graph, plan: Quantization, path: Path) -> None:
    """Write the float graph that a plan rounds. But for the biases, it gives the same outputs."""
    editor, repair = editor_for(graph), plan.repair
    recorded, shifts = (repair.tensor_scales(), repair.bias_shifts()) if repair else ({}, {})
    known = {name for node in editor.nodes for name in (node.name, *node.writes)}
    unknown = sorted({*recorded, *shifts} - known)
    try:
        if not unknown:
            _apply(editor, recorded, shifts, set(plan.float_layers or ()))
    except ValueError:  # another number of channels
        unknown = ["channel count"]
    if unknown:
        raise InputError(
            f"The plan's repair was made for another graph: this one has no such {unknown[0]}.",
            "Make it again with: cookbook quantize",
        )
    editor.save(path)


def _apply(
    editor: Editor, recorded: dict[str, Floats], shifts: dict[str, Floats], in_float: set[str]
) -> None:
    scales, one = tensor_scales(editor, recorded), np.float32(1)
    for node in editor.nodes:
        before = [scales.get(tensor, one) for tensor in node.reads]
        after: Any = scales.get(node.writes[0], one) if node.writes else one
        if node.kind in LAYERS:
            weights = scaled_weights(editor, node, scales)
            if node.name in shifts and node.name not in in_float:
                weights = weights._replace(bias=weights.bias + shifts[node.name])
            editor.set_weights(node, weights)
        elif node.kind in GATED and node.writes[0] in recorded:
            editor.open_gate(node, after)
        elif node.kind == "product":
            # The gate of a squeeze-and-excite has no scales of its own, and is the small input.
            if ((ratio := before[0] * before[1] / after) != 1).any():
                editor.scale_input(node, int(node.reads[0] in scales), np.asarray(ratio))
        elif node.kind == "keeps":
            for at, own in enumerate(before):
                if ((ratio := own / after) != 1).any():
                    editor.scale_input(node, at, np.asarray(ratio))
