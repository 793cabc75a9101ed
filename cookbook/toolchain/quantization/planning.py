"""Resolving a snapshot's quantization plans by measurement."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from cookbook.backends import RUNTIMES
from cookbook.backends.config import PLAIN_ONNX, Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.quantizer import quantizer_for
from cookbook.bundle.snapshot import SIDES, SearchSnapshot
from cookbook.core.files import contents_digest
from cookbook.core.progress import announce
from cookbook.toolchain.demo import CALIBRATION_ROWS, calibration_sample
from cookbook.toolchain.evaluation.metrics import COSINE
from cookbook.toolchain.quantization.data import Split
from cookbook.toolchain.quantization.search import Budget, QuantizationSession, meet_budget
from cookbook.toolchain.towers import Towers

DEFAULT_SCHEME = Quantization(
    weight_bits=7, activations="per_token", target_cosine=0.9985, calibration_size=CALIBRATION_ROWS
)
# The text tower runs once for a query, not once for each photo, so it can afford more float.
_DEFAULT_SCHEMES = {"image": DEFAULT_SCHEME, "text": DEFAULT_SCHEME.changed(target_cosine=0.9995)}


def without_plans(snapshot: SearchSnapshot, calibration_size: int) -> SearchSnapshot:
    """Return the snapshot in int8, with both plans left for a scan to resolve."""
    for side in SIDES:
        if not RUNTIMES[snapshot.settings(side).runtime].runs_onnx:
            snapshot = snapshot.with_settings(side, PLAIN_ONNX)
        scheme = snapshot.settings(side).quantization
        if not (scheme and scheme.target_cosine):
            scheme = _DEFAULT_SCHEMES[side]
        unresolved = scheme.changed(
            float_layers=None, calibration_digest=None, calibration_size=calibration_size
        )
        snapshot = snapshot.with_plan(side, unresolved)
    return snapshot


def has_scanned_plans(snapshot: SearchSnapshot) -> bool:
    """Return whether both towers have a resolved plan, and the scan behind it."""
    return all(
        snapshot.settings(side).precision == "int8"
        and snapshot.settings(side).resolved
        and f"{side}_sensitivity" in snapshot.results
        for side in SIDES
    )


def resolve_plans(towers: Towers) -> SearchSnapshot:
    """Return the towers' snapshot with each open plan resolved on the demo photos and captions.

    The scan goes into the results, which replace any measured under another plan.
    """
    snapshot, results = towers.snapshot, {}
    # Int8 also changes which tokens merge, and that would drown what each layer itself loses.
    unmerged = towers.of(snapshot.without_merges())
    for side in SIDES:
        scheme = snapshot.settings(side).quantization
        if scheme is None or scheme.float_layers is not None:
            continue
        sample = calibration_sample(scheme.calibration_size, chinese=towers.tokenizer.reads_chinese)
        tensors, graph = unmerged.tensors(side, sample), unmerged.float_graph(side)
        announce(f"Planning the {side} tower")
        kept, losses = meet_target_cosine(graph, tensors, scheme)
        if snapshot.settings(side).merges:  # its pooling head has fewer layers
            kept &= set(quantizer_for(towers.float_graph(side)).layers_under(scheme))
        digest = contents_digest(tensor.tobytes() for tensor in tensors)
        plan = scheme.changed(float_layers=kept, calibration_digest=digest)
        snapshot = snapshot.with_plan(side, plan)
        results[f"{side}_sensitivity"] = losses
    if not results:
        return snapshot
    scans = {key: value for key, value in snapshot.results.items() if key.endswith("_sensitivity")}
    return snapshot.changed(results=scans | results)


def meet_target_cosine(
    graph: Graph, tensors: Sequence[NDArray[Any]], scheme: Quantization
) -> tuple[set[str], dict[str, float]]:
    """Return the layers that stay float for the plan's target, and every layer's loss."""
    assert scheme.target_cosine
    samples: dict[str, list[Arrays]] = {"": [dict.fromkeys(graph.inputs, each) for each in tensors]}
    budget = Budget(100 * (1 - scheme.target_cosine), scan_samples=len(tensors))
    data = Split(samples, samples, COSINE)
    found = meet_budget({"": QuantizationSession(graph)}, data, scheme, budget)
    return set(found.float_layers if found.met else found.sensitivity), found.sensitivity
