"""The snapshot: a recipe for a bundle, and the three identities that follow from it."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from cookbook.core.digests import short_digest

FORMAT = 2
DEFAULT_OPSET = 20  # the first with Gelu as one operator
IDENTITIES = ("space_id", "feature_version", "query_version")
# These say what was measured, and how. The other fields are the recipe.
RECORDS = ("data", "seeds", "tolerances", "results", "versions")

Side = Literal["image", "text"]
SIDES: tuple[Side, Side] = ("image", "text")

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

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Byte = Annotated[int, Field(ge=0, le=255)]
Extent = Annotated[int, Field(ge=1, le=4096)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: Any) -> Self:
        """A validated copy with some fields replaced."""
        return self.model_validate({**dict(self), **fields})

    def hashed(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        # Nulls are left out, so an optional field added later moves no stored identity.
        return self.model_dump(mode="json", exclude=set(without), exclude_none=True)


class Trained(Section):
    """What any model records: where it came from, and what it is."""

    source: str = Field(min_length=1)
    weights_digest: Sha256
    architecture: dict[str, str | int | float]

    @property
    def space_id(self) -> str:
        return short_digest({"weights": self.weights_digest, "architecture": self.architecture})


class Model(Trained):
    revision: str | None = None
    dimension: int = Field(ge=1)
    logit_scale: float
    logit_bias: float


class Preprocessing(Section):
    decode: Literal["smallest", "reduced", "full"]
    orientation: Literal["upright"]
    color: Literal["srgb"]
    background: tuple[Byte, Byte, Byte]
    resize: Literal["squash", "crop"]
    shorter_side: Extent | None = None  # for "crop": the size from which the centre is cut
    width: Extent
    height: Extent
    filter: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
    rescale: Positive
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]

    @model_validator(mode="after")
    def _a_crop_fits(self) -> Self:
        if (self.resize == "crop") != (self.shorter_side is not None):
            raise ValueError("'shorter_side' is required for crop, and must be null for squash")
        if self.shorter_side and self.shorter_side < max(self.width, self.height):
            raise ValueError("'shorter_side' must not be less than the width or the height")
        return self


class Tokenization(Section):
    kind: Literal["sentencepiece"]
    digest: Sha256
    lowercase: bool
    strip_punctuation: bool
    length: int = Field(ge=2, le=4096)
    padding: Literal["right"]
    pad_id: int = Field(ge=0)
    end_id: int = Field(ge=0)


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


class Index(Section):
    structure: Literal["auto", "exact", "approximate"] = "auto"


class Weights(Section):
    """Each signal's share of a score, at most. Only their ratios matter."""

    semantic: Annotated[Weight, Field(gt=0)] = 0.55
    time: Weight = 0.25
    location: Weight = 0.15
    people: Weight = 0.25
    freshness: Weight = 0.05


class Ranking(Section):
    weights: Weights = Weights()
    candidates: int = Field(default=100, ge=1, le=100_000)
    semantic_span: Positive = 10.0  # the logits over which the semantic signal falls by 1
    freshness_half_life_days: Positive = 14.0


class Thresholds(Section):
    """In logits: `logit_scale * cosine + logit_bias`."""

    fair_match: float = -6.0
    strong_match: float = -3.0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.fair_match > self.strong_match:
            raise ValueError("'fair_match' must not be above 'strong_match'")
        return self


class Recorded(Section):
    """What every kind of snapshot has."""

    format: Literal[2]
    name: str = Field(min_length=1)
    data: dict[str, str] = Field(default_factory=dict)  # digests of what was measured on
    seeds: dict[str, int] = Field(default_factory=dict)
    # How far a check lets the results of each pattern move. Null means any distance.
    tolerances: dict[str, Annotated[float, Field(ge=0)] | None] = Field(default_factory=dict)
    results: dict[str, JsonValue] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    def identities(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in IDENTITIES}


class Snapshot(Recorded):
    """Photo search, with its two towers."""

    model: Model
    preprocessing: Preprocessing
    tokenizer: Tokenization
    image_tower: Tower
    text_tower: Tower
    index: Index = Index()
    ranking: Ranking = Ranking()
    thresholds: Thresholds = Thresholds()

    @field_validator("image_tower", "text_tower")
    @classmethod
    def _not_for_a_microcontroller(cls, tower: Tower) -> Tower:
        if tower.runtime == "tflite-micro":
            raise ValueError("photo search does not run on tflite-micro")
        return tower

    @field_validator("text_tower")
    @classmethod
    def _words_do_not_merge(cls, tower: Tower) -> Tower:
        if tower.merges:
            raise ValueError("only the image tower merges tokens")
        return tower

    @property
    def space_id(self) -> str:
        """When this changes, no vector is comparable any more."""
        return self.model.space_id

    @property
    def feature_version(self) -> str:
        """When this changes, photos must be embedded again."""
        return self._version(self.preprocessing, self.image_tower)

    @property
    def query_version(self) -> str:
        """When this changes, stored vectors stay good and quality must be measured again."""
        return self._version(self.tokenizer, self.text_tower)

    def _version(self, inputs: Section, tower: Tower) -> str:
        return short_digest(
            {"space": self.space_id, "inputs": inputs.hashed(), "tower": tower.identity()}
        )

    def tower(self, side: Side) -> Tower:
        return self.image_tower if side == "image" else self.text_tower

    def with_plan(self, side: Side, plan: Quantization | None) -> Self:
        return self.changed(**{f"{side}_tower": self.tower(side).with_plan(plan)})

    def without_merges(self) -> Self:
        return self.changed(image_tower=self.image_tower.changed(merges=None))

    def in_float32(self) -> Self:
        """The towers as they were trained: all tokens, at the checkpoint's own size."""
        size = self.model.architecture.get("image.image_size")
        picture = self.preprocessing
        if size and not picture.shorter_side:
            picture = picture.changed(width=size, height=size)
        return self.changed(preprocessing=picture, image_tower=PLAIN_ONNX, text_tower=PLAIN_ONNX)
