"""From what a user asks for, and what the graph is made of, to a scheme."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from cookbook.core.errors import InputError
from cookbook.core.section import first_problem
from cookbook.core.tower import Calibration, Quantization, Tower
from cookbook.quantize.quantizer import Layer


@dataclass(frozen=True)
class Wishes:
    """None leaves a choice to `choose_scheme`."""

    activations: Literal["static", "dynamic"] | None = None
    method: Calibration | None = None
    weight_bits: int | None = None
    per_tensor: bool = False
    symmetric: bool = False


def choose_scheme(
    wishes: Wishes, settings: Tower, layers: Mapping[str, Layer], calibration_size: int
) -> Quantization:
    """Static for a network of convolutions. Fixed ranges ruin a transformer, so that is dynamic.

    The scheme lacks only its ranges.
    """
    runtime = settings.runtime
    convolutions = [name for name, layer in layers.items() if layer.is_convolution]
    suits_static = runtime == "ncnn" or 2 * len(convolutions) > len(layers)
    implied = wishes.method or wishes.symmetric
    static = wishes.activations == "static" if wishes.activations else suits_static or implied
    activations = "static" if static else "per_token"
    if wishes.weight_bits == 4 and not (wishes.activations or implied):
        activations, static = "float", False
    if wishes.per_tensor and (activations == "float" or (runtime == "mnn" and not static)):
        raise InputError("These weights never share one scale. Leave --per-tensor out.")
    # Where the choice was ours, a transformer's few convolutions are quicker left in float.
    by_habit = activations == "per_token" and not wishes.activations
    # 7 bits cannot overflow the fast kernel of x86 without VNNI.
    bits = wishes.weight_bits or (7 if runtime == "onnxruntime" else 8)
    fields = {
        "weight_bits": bits,
        "weight_scales": "per_tensor" if wishes.per_tensor else "paired" if bits == 7 else None,
        "activations": activations,
        "symmetric": wishes.symmetric or (static and runtime in ("ncnn", "mnn")) or None,
        "convolutions": runtime == "onnxruntime" or None,
        "calibration": wishes.method or ("minmax" if static else None),
        "target_cosine": None,
        "calibration_size": calibration_size,
        "float_layers": convolutions if by_habit else [],
    }
    try:
        scheme = Quantization.model_validate(fields)
        settings.with_plan(scheme)
    except ValidationError as error:
        said = first_problem(error)
        raise InputError(
            f"This cannot be quantized so: {said}. Change that flag, or export it again."
        ) from error
    return scheme
