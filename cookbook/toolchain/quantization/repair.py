"""Choosing a CNN's repair: scales that even out each tensor's channels, and shifts of the biases.

An int8 tensor has one step for all its channels, so a wide channel leaves a narrow one a few
levels. Dividing each by a scale of its own, and multiplying by it in the next layer's weights,
changes nothing in float. `backends/editor.py` makes the edits that are chosen here.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cookbook.backends.config import Quantization, Ranges, Repair
from cookbook.backends.editor import (
    GATED,
    LAYERS,
    Editor,
    Floats,
    Node,
    readers_of,
    scaled_name,
    scaled_weights,
    tensor_scales,
)
from cookbook.backends.graph import Arrays
from cookbook.core.progress import track
from cookbook.toolchain.quantization.schemes import scarcity

# The mean share of a channel's variance that rounding may add before its tensor is evened out.
# Opening a gate adds operators, so it takes more.
_MOST_NOISE, _MOST_NOISE_AT_A_GATE = 0.0005, 0.002
_STILL_UNEVEN = 0.05
_LEAST_LEAN = 0.05
_FEW_POSITIONS = 14 * 14
# Past these, a gate is shut or fully open, so the values need no levels.
_GATE_REACH = {"hard_swish": 3.0, "silu": 7.0}


@dataclass(frozen=True)
class Channels:
    """What calibration saw of one tensor, with a value for each channel."""

    low: Floats
    high: Floats
    mean: Floats
    variance: Floats
    doubt: float  # the peaks' relative variance over the samples, and more if those are few
    positions: int

    @property
    def is_spatial(self) -> bool:
        return self.positions > 1

    def over(self, scales: Floats) -> "Channels":
        low, high, mean = (values / scales for values in (self.low, self.high, self.mean))
        return replace(self, low=low, high=high, mean=mean, variance=self.variance / scales**2)

    def noise(self, symmetric: bool) -> float:
        """Return the mean share of a channel's variance that rounding would add."""
        low, high = self.low.min(), self.high.max()
        step = (2 * max(-low, high) if symmetric else high - low) / 255
        added, alive = step**2 / 12, self.variance[self.variance > 0]
        return float(np.mean(added / (added + alive))) if alive.size else 0.0


def choose_repair(
    editor: Editor, scheme: Quantization, samples: Sequence[Arrays]
) -> tuple[Repair, Ranges]:
    """Return the repair, and bounds for the ranges of tensors that only a gate reads."""
    seen, symmetric = _measure(editor, samples), bool(scheme.symmetric)
    readers = readers_of(editor.nodes)
    gates = [node for node in editor.nodes if node.kind in GATED and _is_alone(node, editor)]
    for gate in gates:
        before = seen[gate.reads[0]]
        seen[gate.reads[0]] = replace(before, low=np.maximum(before.low, -_GATE_REACH[gate.kind]))
    opened = [
        gate for gate in gates if seen[gate.writes[0]].noise(symmetric) > _MOST_NOISE_AT_A_GATE
    ]

    groups = []
    for tensors in _scalable_groups(editor, seen, opened):
        if editor.rounds_only_inputs:
            rounded = [t for t in tensors if any(node.kind in LAYERS for node in readers[t])]
        else:
            rounded = [*tensors, *(gate.reads[0] for gate in opened if gate.writes[0] in tensors)]
        maps = [seen[tensor] for tensor in rounded if seen[tensor].is_spatial]
        if maps and max(each.noise(symmetric) for each in maps) > _MOST_NOISE:
            groups.append((tensors, _even_scales(maps, symmetric)))

    recorded = Repair.of(groups, {}).tensor_scales()  # as they are stored
    scales = tensor_scales(editor, recorded)
    shifts = {}
    for layer in (node for node in editor.nodes if node.kind in LAYERS):
        weights, source = scaled_weights(editor, layer, scales), layer.reads[0]
        means = weights.by_input(seen[source].mean / scales.get(source, 1))
        errors = editor.rounded(weights, scheme) - weights.kernel
        shifts[layer.name] = -(errors * means).sum(axis=(1, 2))

    bounds = []
    for gate in gates:
        source, reach = gate.reads[0], _GATE_REACH[gate.kind]
        lowest = (seen[source].low / scales[source]).min() if source in scales else -reach
        bounds.append((source, float(f"{lowest:.6g}"), np.inf))
        if gate.kind == "silu":
            bounds.append((scaled_name(gate), -reach, reach))
    return Repair.of(groups, shifts), tuple(bounds)


def _measure(editor: Editor, samples: Sequence[Arrays]) -> dict[str, Channels]:
    tensors = editor.tensors
    rows, positions = defaultdict(list), {}
    for sample in track(samples, "Measuring channels", len(samples)):
        for name, values in editor.observe(sample, tensors).items():
            values = np.nan_to_num(values, posinf=0, neginf=0)  # calibrating reports a NaN
            rows[name].append([values.min(1), values.max(1), values.mean(1), values.var(1)])
            positions[name] = values.shape[1]
    seen = {}
    for name, found in rows.items():
        lows, highs, means, variances = np.array(found).transpose(1, 0, 2)
        few = scarcity(len(samples)) if positions[name] <= _FEW_POSITIONS else 1
        peaks = np.maximum(np.abs(highs), np.abs(lows))
        seen[name] = Channels(
            np.minimum(lows.min(0), 0),
            np.maximum(highs.max(0), 0),
            means.mean(0),
            variances.mean(0) + means.var(0),
            float(np.median(peaks.std(0) / (peaks.mean(0) + 1e-20))) ** 2 * few,
            positions[name],
        )
    return seen


def _is_alone(gate: Node, editor: Editor) -> bool:
    """Return whether a convolution writes its input, for it alone."""
    source = gate.reads[0]
    around = [node for node in editor.nodes if source in (*node.reads, *node.writes)]
    return len(around) == 2 and around[0].kind == "convolution" and source not in editor.outputs


def _scalable_groups(
    editor: Editor, seen: dict[str, Channels], opened: list[Node]
) -> list[list[str]]:
    """Return the sets of tensors that must share their scales, and that can have any."""
    group: dict[str, list[str]] = {}
    sources: set[str] = set()  # whose writer can divide by a scale
    fixed, after_gates = set(editor.outputs), {gate.writes[0] for gate in opened}

    def join(tensors: Iterable[str]) -> None:
        into: list[str] = []
        for tensor in tensors:
            if (members := group.setdefault(tensor, [tensor])) is not into:
                into += members
                group.update(dict.fromkeys(members, into))

    for node in editor.nodes:
        ends = [*node.reads, *node.writes]
        is_even = node.kind != "other" and len({len(seen[t].mean) for t in ends}) == 1
        maps = [tensor for tensor in node.reads if is_even and seen[tensor].is_spatial]
        if node.kind == "keeps" and is_even:
            # A shortcut from a gate gets a scale of its own: the sum has other wide channels.
            is_sum = len(node.reads) > 1
            shortcuts = [t for t in node.reads if is_sum and after_gates & set(group.get(t, [t]))]
            join(tensor for tensor in ends if tensor not in shortcuts)
        elif node.kind == "product" and len(maps) == 1:  # squeeze-and-excite
            fixed.update(set(node.reads) - set(maps))
            join([*node.writes, *(maps if editor.rounds_only_inputs else ())])
        elif node.kind == "convolution" or node in opened:
            join(node.writes)
            fixed.update(node.reads if node in opened else ())
        else:
            fixed.update(node.writes if node.kind in LAYERS else ends)
        sources.update(node.writes)
    distinct = {id(members): members for members in group.values()}.values()
    return [members for members in distinct if sources >= set(members) and not fixed & set(members)]


def _even_scales(maps: list[Channels], symmetric: bool) -> Floats:
    """Return scales up to 1: each channel's share of the widest, in the tensor that needs most."""
    peaks = np.array([np.maximum(each.high, -each.low) for each in maps])
    # Other photos will pass a channel's peak, so a narrow one leans towards the usual width.
    lean = max(_LEAST_LEAN, *(each.doubt for each in maps))

    def leaning(shares: Floats) -> Floats:
        shares = shares + lean * np.median(shares[shares > 0])
        return np.asarray(shares / shares.max(), np.float32)

    shared = leaning((peaks / np.maximum(peaks.max(1, keepdims=True), 1e-20)).max(0))
    # A sum with wide channels may have a branch without. Then the branch must give way.
    widest, worst = leaning(peaks.max(0)), max(maps, key=lambda m: m.over(shared).noise(symmetric))
    left, instead = (worst.over(scales).noise(symmetric) for scales in (shared, widest))
    return widest if left > max(_STILL_UNEVEN, 10 * instead) else shared
