"""How one graph is made and run: its runtime, its precision and its quantization plan."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, WithJsonSchema, field_validator, model_validator

from cookbook.backends import RUNTIMES
from cookbook.core.schema import NO_EFFECT, Cost, Section

DEFAULT_OPSET = 20  # the first with Gelu as one operator

Backend = Literal["cpu", "vulkan"]
Precision = Literal["float32", "float16", "bfloat16", "int8", "int4"]
Activations = Literal["per_token", "per_token_after_gelu", "per_tensor", "static", "float"]
Calibration = Literal["minmax", "percentile", "kl", "auto"]
Rewrite = Literal["approximate-gelu", "fold-batchnorm", "fuse-layernorm"]

# These only steer a scan. What the scan found is hashed, and they are not.
STEERING = ("target_cosine", "calibration_size")
_STEERS = Cost("it only steers a scan, and the plan is replayed", NO_EFFECT)
_OTHER_SCALES = Cost("its activations are rounded with other scales")
_OTHER_LAYERS = Cost("other layers are rounded")

Rewrites = tuple[Rewrite, ...] | None
Ranges = tuple[tuple[str, float, float], ...]
WeightScales = Literal["per_tensor", "paired"]
RuntimeName = Annotated[str, WithJsonSchema({"enum": list(RUNTIMES), "type": "string"})]
Merges = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]
Flag = Literal[True] | None  # false would be hashed, and null is not

Packed = Annotated[str, Field(pattern="^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")]
_STEPS_AN_OCTAVE = 16


class Repair(Section):
    """What is done to a CNN's float graph before it is rounded. Its numbers are in base64."""

    # Tensors, and what each of their channels is divided by: a byte k stands for 2 ** (-k / 16).
    scales: tuple[tuple[tuple[str, ...], Packed], ...]
    # A layer, and what is added to each of its biases while it is int8, as little-endian float16.
    biases: tuple[tuple[str, Packed], ...]

    @classmethod
    def of(
        cls,
        scales: Iterable[tuple[Sequence[str], NDArray[Any]]],
        shifts: Mapping[str, NDArray[Any]],
    ) -> Self:
        def packed(values: NDArray[Any], dtype: str) -> str:
            return base64.b64encode(values.astype(dtype).tobytes()).decode()

        def steps(values: NDArray[Any]) -> NDArray[Any]:
            return np.rint(-_STEPS_AN_OCTAVE * np.log2(values)).clip(0, 255)  # type: ignore[no-any-return]

        return cls(
            scales=tuple((tuple(names), packed(steps(each), "u1")) for names, each in scales),
            biases=tuple((name, packed(each, "<f2")) for name, each in shifts.items()),
        )

    def tensor_scales(self) -> dict[str, NDArray[np.float32]]:
        table = np.array([2 ** (-step / _STEPS_AN_OCTAVE) for step in range(256)], np.float32)
        groups = (
            (names, np.frombuffer(base64.b64decode(text), "u1")) for names, text in self.scales
        )
        return {name: table[steps] for names, steps in groups for name in names}

    def bias_shifts(self) -> dict[str, NDArray[np.float32]]:
        halves = {name: np.frombuffer(base64.b64decode(text), "<f2") for name, text in self.biases}
        return {name: values.astype(np.float32) for name, values in halves.items()}

    @model_validator(mode="after")
    def _holds_numbers(self) -> Self:
        if not all(np.isfinite(values).all() for values in self.bias_shifts().values()):
            raise ValueError("a shift of a bias is not a finite number")
        return self


class Quantization(Section):
    """A plan for integers. Without `float_layers` it is unresolved, and a build scans for them."""

    weight_bits: Annotated[Literal[4, 7, 8], Cost("its weights are rounded to other levels")]
    # Null is one for each output channel. So is "paired", by its largest sum of two neighbours.
    weight_scales: Annotated[WeightScales | None, Cost("its weights get other scales")] = None
    activations: Annotated[Activations, _OTHER_SCALES]
    symmetric: Annotated[Flag, Cost("its activations are rounded on another grid")] = None
    convolutions: Annotated[Flag, _OTHER_LAYERS] = None  # ONNX's Conv and Gemm are layers too
    calibration: Annotated[Calibration | None, Cost("its ranges were found another way")] = None
    # Each static tensor's name, lowest and highest value, so that a build needs no data.
    ranges: Annotated[Ranges | None, _OTHER_SCALES] = None
    # Even an empty one has the graph put into the operators that its runtime is quickest at.
    repair: Annotated[Repair | None, Cost("its channels are evened out another way")] = None
    target_cosine: Annotated[float | None, Field(gt=0, lt=1), _STEERS]
    calibration_size: Annotated[int, Field(ge=1), _STEERS]
    calibration_digest: Annotated[str | None, Cost("its plan was tuned on other inputs")] = None
    float_layers: Annotated[tuple[str, ...] | None, _OTHER_LAYERS] = None

    @field_validator("float_layers")
    @classmethod
    def _as_a_set(cls, layers: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if layers is None else tuple(sorted(set(layers)))

    @model_validator(mode="after")
    def _it_is_one_scheme(self) -> Self:
        if (self.weight_bits == 4) != (self.activations == "float"):
            raise ValueError("4-bit weights go with float activations, and no others do")
        if self.activations != "static" and (self.symmetric or self.calibration or self.ranges):
            raise ValueError("'symmetric', 'calibration' and 'ranges' are for static activations")
        if self.repair and self.activations != "static":
            raise ValueError("a 'repair' is for static activations")
        if self.weight_scales == "paired" and self.weight_bits != 7:
            raise ValueError("paired scales are for 7 weight_bits")
        if any(low > high for _, low, high in self.ranges or ()):
            raise ValueError("a range must have its lowest value first")
        return self

    @property
    def precision(self) -> Precision:
        return "int4" if self.weight_bits == 4 else "int8"


class Correction(Section):
    """What `distill` learned for an image tower with fewer tokens. A build folds it in."""

    # A shipped name, or the path of a .safetensors file.
    source: Annotated[str, Field(min_length=1), Cost("its digest says what it is", NO_EFFECT)]
    digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$"), Cost("its weights are moved elsewhere")]


class RuntimeConfig(Section):
    runtime: Annotated[RuntimeName, Cost("another runtime has other kernels")]
    backend: Annotated[Backend, Cost("another backend has other kernels")]
    # Of the ONNX graph on the way, and null where there is none.
    opset: Annotated[int | None, Field(ge=9), Cost("the graph is made of other operators")]
    precision: Annotated[Precision, Cost("the tower rounds differently")]
    quantization: Quantization | None = None
    rewrites: Annotated[Rewrites, Cost("some operators are computed another way")] = None
    dynamic: Annotated[Flag, Cost("the runtime may choose other kernels")] = None
    # For a microcontroller: whether inputs of four dimensions are NHWC, and HardSwish is not ours.
    channels_last: Annotated[Flag, Cost("its input has another layout")] = None
    builtin_hardswish: Annotated[Flag, Cost("another kernel rounds HardSwish")] = None
    # The tokens that each block of an image tower removes, by merging them into others.
    merges: Annotated[Merges | None, Cost("other tokens are merged")] = None
    correction: Correction | None = None

    @field_validator("runtime")
    @classmethod
    def _is_in_the_table(cls, name: str) -> str:
        if name not in RUNTIMES:
            raise ValueError(f"the runtime must be one of {', '.join(RUNTIMES)}")
        return name

    @model_validator(mode="after")
    def _int8_has_a_plan(self) -> Self:
        if self.precision.startswith("int") != (self.quantization is not None):
            raise ValueError("'quantization' is required for int8, and must be null for float32")
        if self.quantization and self.quantization.precision != self.precision:
            raise ValueError("4-bit weights have the precision int4, and no others do")
        return self

    @model_validator(mode="after")
    def _the_runtime_can(self) -> Self:
        name, runtime = self.runtime, RUNTIMES[self.runtime]
        if self.precision not in runtime.precisions:
            raise ValueError(f"{name} takes the precision {' or '.join(runtime.precisions)}")
        if self.backend not in runtime.devices:
            raise ValueError(f"{name} has only the backend {' or '.join(runtime.devices)} here")
        if ("onnx" if self.opset else "torch") not in runtime.via:
            raise ValueError(f"{name} {'takes no' if self.opset else 'needs an'} opset")
        if self.rewrites and self.opset is None:
            raise ValueError("rewrites work on an ONNX graph, so they need an opset")
        if self.dynamic and not runtime.runs_onnx:
            raise ValueError("only onnxruntime takes dynamic shapes")
        if (self.channels_last or self.builtin_hardswish) and not runtime.microcontroller:
            raise ValueError("'channels_last' and 'builtin_hardswish' are for tflite-micro")
        if self.merges and (not runtime.runs_onnx or self.dynamic):
            raise ValueError("only onnxruntime merges tokens, and only with static shapes")
        return self

    @model_validator(mode="after")
    def _the_runtime_takes_the_plan(self) -> Self:
        name, runtime, plan = self.runtime, RUNTIMES[self.runtime], self.quantization
        if plan is None:
            return self
        if plan.activations not in runtime.activations:
            raise ValueError(f"{name} takes the activations {' or '.join(runtime.activations)}")
        if self.backend != "cpu":
            raise ValueError("int8 needs the backend cpu")
        if plan.repair and not (runtime.microcontroller or runtime.has("editor")):
            raise ValueError(f"{name} takes null for 'repair'")
        if runtime.runs_onnx and (self.opset or 0) < 18:
            raise ValueError("int8 needs opset 18 or more")
        if not runtime.runs_onnx and (plan.weight_bits != 8 or plan.convolutions):
            raise ValueError(f"{name} takes 8 weight_bits, and null for 'convolutions'")
        if runtime.symmetric is False and plan.symmetric:
            raise ValueError(f"{name}'s activations are never symmetric")
        if runtime.symmetric and plan.activations == "static" and not plan.symmetric:
            raise ValueError(f"{name}'s static activations must be symmetric")
        scannable = runtime.runs_onnx and plan.activations.startswith("per_") and plan.target_cosine
        if not (self.resolved or runtime.microcontroller or scannable):
            raise ValueError(
                "a build scans only dynamic int8 on onnxruntime, with a target_cosine. "
                "'cookbook quantize' resolves other plans"
            )
        return self

    @field_validator("rewrites")
    @classmethod
    def _as_a_set(cls, names: Rewrites) -> Rewrites:
        return tuple(sorted(set(names or ()))) or None

    @property
    def resolved(self) -> bool:
        return self.quantization is None or self.quantization.float_layers is not None

    def with_plan(self, plan: Quantization | None) -> Self:
        return self.changed(precision=plan.precision if plan else "float32", quantization=plan)

    def identity(self) -> dict[str, Any]:
        identity = self.hashed(without=("quantization",))
        if self.correction:
            identity["correction"] = self.correction.digest
        if self.quantization:
            identity["quantization"] = self.quantization.hashed(without=STEERING)
        return identity


PLAIN_ONNX = RuntimeConfig(
    runtime="onnxruntime", backend="cpu", opset=DEFAULT_OPSET, precision="float32"
)
