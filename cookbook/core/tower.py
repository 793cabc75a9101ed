"""How one graph is made and run: its runtime, its precision and its plan for integers."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from cookbook.core.section import Section

DEFAULT_OPSET = 20  # the first with Gelu as one operator

Runtime = Literal["onnxruntime", "ncnn", "mnn", "tflite", "tflite-micro"]
Backend = Literal["cpu", "vulkan"]
Precision = Literal["float32", "float16", "bfloat16", "int8", "int4"]
Activations = Literal["per_token", "per_token_after_gelu", "per_tensor", "static", "float"]
Calibration = Literal["minmax", "percentile", "kl"]
Rewrite = Literal["approximate-gelu", "fold-batchnorm", "fuse-layernorm"]
PRECISIONS: dict[Runtime, tuple[Precision, ...]] = {
    "onnxruntime": ("float32", "float16", "int8", "int4"),
    "ncnn": ("float32", "float16", "bfloat16", "int8"),
    "mnn": ("float32", "float16", "int8"),
    "tflite": ("float32", "int8"),
    "tflite-micro": ("int8",),
}
ACTIVATIONS: dict[Runtime, tuple[Activations, ...]] = {
    "onnxruntime": get_args(Activations),
    "ncnn": ("static",),
    "mnn": ("static", "per_token"),
    "tflite": ("static", "per_token"),
    "tflite-micro": ("static",),
}


class Quantization(Section):
    """A plan for integers. Without `float_layers` it is unresolved, and a build scans for them."""

    weight_bits: Literal[4, 7, 8]
    # Null is one for each output channel. So is "paired", by its largest sum of two neighbours.
    weight_scales: Literal["per_tensor", "paired"] | None = None
    activations: Activations
    symmetric: Literal[True] | None = None  # static ranges are centred on zero
    convolutions: Literal[True] | None = None  # ONNX's Conv and Gemm are layers too
    calibration: Calibration | None = None  # how the ranges were found
    # Each static tensor's name, lowest and highest value, so that a build needs no data.
    ranges: tuple[tuple[str, float, float], ...] | None = None
    target_cosine: float | None = Field(gt=0, lt=1)
    calibration_size: int = Field(ge=1)
    calibration_digest: str | None = None
    float_layers: tuple[str, ...] | None = None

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
        if self.weight_scales == "paired" and self.weight_bits != 7:
            raise ValueError("paired scales are for 7 weight_bits")
        if any(low > high for _, low, high in self.ranges or ()):
            raise ValueError("a range must have its lowest value first")
        return self

    @property
    def precision(self) -> Precision:
        return "int4" if self.weight_bits == 4 else "int8"


class Tower(Section):
    runtime: Runtime
    backend: Backend
    opset: int | None = Field(ge=9)  # of the ONNX graph on the way, and null where there is none
    precision: Precision
    quantization: Quantization | None = None
    rewrites: tuple[Rewrite, ...] | None = None
    dynamic: Literal[True] | None = None
    # The tokens that each block of an image tower removes, by merging them into others.
    merges: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _int8_has_a_plan(self) -> Self:
        if self.precision.startswith("int") != (self.quantization is not None):
            raise ValueError("'quantization' is required for int8, and must be null for float32")
        if self.quantization and self.quantization.precision != self.precision:
            raise ValueError("4-bit weights have the precision int4, and no others do")
        return self

    @model_validator(mode="after")
    def _the_runtime_can(self) -> Self:
        runtime, needs_onnx = self.runtime, self.runtime in ("onnxruntime", "mnn")
        if self.precision not in PRECISIONS[runtime]:
            raise ValueError(f"{runtime} takes the precision {' or '.join(PRECISIONS[runtime])}")
        if self.backend != "cpu" and runtime != "ncnn":
            raise ValueError(f"{runtime} has only the backend cpu here; ncnn has {self.backend}")
        if runtime != "ncnn" and needs_onnx != (self.opset is not None):
            raise ValueError(f"{runtime} {'needs an' if needs_onnx else 'takes no'} opset")
        if self.rewrites and self.opset is None:
            raise ValueError("rewrites work on an ONNX graph, so they need an opset")
        if self.dynamic and runtime != "onnxruntime":
            raise ValueError("only onnxruntime takes dynamic shapes")
        if self.merges and (runtime != "onnxruntime" or self.dynamic):
            raise ValueError("only onnxruntime merges tokens, and only with static shapes")
        return self

    @model_validator(mode="after")
    def _the_runtime_takes_the_plan(self) -> Self:
        runtime, plan = self.runtime, self.quantization
        if plan is None:
            return self
        if plan.activations not in ACTIVATIONS[runtime]:
            raise ValueError(f"{runtime} takes the activations {' or '.join(ACTIVATIONS[runtime])}")
        if self.backend != "cpu":
            raise ValueError("int8 needs the backend cpu")
        if runtime == "onnxruntime" and (self.opset or 0) < 18:
            raise ValueError("int8 needs opset 18 or more")
        if runtime != "onnxruntime" and (plan.weight_bits != 8 or plan.convolutions):
            raise ValueError(f"{runtime} takes 8 weight_bits, and null for 'convolutions'")
        if runtime == "tflite" and plan.symmetric:
            raise ValueError("tflite's activations are never symmetric")
        # MNN takes a zero point, and then shifts a linear layer's output by it without a word.
        if runtime in ("ncnn", "mnn") and plan.activations == "static" and not plan.symmetric:
            raise ValueError(f"{runtime}'s static activations must be symmetric")
        scannable = runtime == "onnxruntime" and plan.activations.startswith("per_")
        if (
            not self.resolved
            and runtime != "tflite-micro"
            and not (scannable and plan.target_cosine)
        ):
            raise ValueError(
                "a build scans only dynamic int8 on onnxruntime, with a target_cosine. "
                "'cookbook quantize' resolves other plans"
            )
        return self

    @field_validator("rewrites")
    @classmethod
    def _as_a_set(cls, names: tuple[Rewrite, ...] | None) -> tuple[Rewrite, ...] | None:
        return tuple(sorted(set(names or ()))) or None

    @property
    def resolved(self) -> bool:
        return self.quantization is None or self.quantization.float_layers is not None

    def with_plan(self, plan: Quantization | None) -> Self:
        return self.changed(precision=plan.precision if plan else "float32", quantization=plan)

    def identity(self) -> dict[str, Any]:
        identity = self.hashed(without=("quantization",))
        if self.quantization:
            # These two only steer the scan. What the scan found is hashed.
            steering = ("target_cosine", "calibration_size")
            identity["quantization"] = self.quantization.hashed(without=steering)
        return identity


PLAIN_ONNX = Tower(runtime="onnxruntime", backend="cpu", opset=DEFAULT_OPSET, precision="float32")
