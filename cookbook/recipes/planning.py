"""Resolving a snapshot's quantization plans by measurement."""

import onnx

from cookbook.core.digests import contents_digest
from cookbook.core.snapshot import SIDES, Snapshot
from cookbook.core.tower import PLAIN_ONNX, Quantization
from cookbook.quantize.onnx_layers import find_layers
from cookbook.quantize.sensitivity import choose_float_layers, scan_layers
from cookbook.recipes.towers import Towers
from cookbook.samples.demo import CALIBRATION_ROWS, calibration_sample

DEFAULT_SCHEME = Quantization(
    weight_bits=7, activations="per_token", target_cosine=0.9985, calibration_size=CALIBRATION_ROWS
)
# The text tower runs once for a query, not once for each photo, so it can afford more float.
_DEFAULT_SCHEMES = {"image": DEFAULT_SCHEME, "text": DEFAULT_SCHEME.changed(target_cosine=0.9995)}


def without_plans(snapshot: Snapshot, calibration_size: int) -> Snapshot:
    """The snapshot in int8, with both plans left for a scan to resolve."""
    for side in SIDES:
        if snapshot.tower(side).runtime != "onnxruntime":
            snapshot = snapshot.changed(**{f"{side}_tower": PLAIN_ONNX})
        scheme = snapshot.tower(side).quantization
        if not (scheme and scheme.target_cosine):
            scheme = _DEFAULT_SCHEMES[side]
        unresolved = scheme.changed(
            float_layers=None, calibration_digest=None, calibration_size=calibration_size
        )
        snapshot = snapshot.with_plan(side, unresolved)
    return snapshot


def has_scanned_plans(snapshot: Snapshot) -> bool:
    """Whether both towers have a resolved plan, and the scan behind it."""
    return all(
        snapshot.tower(side).precision == "int8"
        and snapshot.tower(side).resolved
        and f"{side}_sensitivity" in snapshot.results
        for side in SIDES
    )


def resolve_plans(snapshot: Snapshot) -> Snapshot:
    """Scan each tower whose plan is unresolved, on the demo photos and captions.

    The scan goes into the results, which replace any measured under another plan.
    """
    # Int8 also changes which tokens merge, and that would drown what each layer itself loses.
    towers, results = Towers(snapshot.without_merges()), {}
    for side in SIDES:
        scheme = snapshot.tower(side).quantization
        if scheme is None or scheme.float_layers is not None:
            continue
        sample = calibration_sample(scheme.calibration_size, chinese=towers.tokenizer.reads_chinese)
        tensors = towers.tensors(side, sample)
        graph = onnx.load(towers.float_graph(side))
        losses = scan_layers(graph, tensors, scheme, progress=f"Scanning the {side} tower")
        kept = set(choose_float_layers(graph, tensors, scheme, losses))
        if snapshot.tower(side).merges:  # its pooling head has fewer layers
            kept &= set(find_layers(onnx.load(Towers(snapshot).float_graph(side))))
        plan = scheme.changed(
            float_layers=kept,
            calibration_digest=contents_digest(tensor.tobytes() for tensor in tensors),
        )
        snapshot = snapshot.with_plan(side, plan)
        results[f"{side}_sensitivity"] = losses
    if not results:
        return snapshot
    scans = {key: value for key, value in snapshot.results.items() if key.endswith("_sensitivity")}
    return snapshot.changed(results=scans | results)
