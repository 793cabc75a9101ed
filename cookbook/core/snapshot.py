"""The snapshot: a recipe for a bundle, and the three identities that follow from it."""

from typing import Annotated, Any, Literal, Self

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
Precision = Literal["float32", "float16", "bfloat16", "int8"]
Rewrite = Literal["approximate-gelu", "fold-batchnorm", "fuse-layernorm"]
PRECISIONS: dict[Runtime, tuple[Precision, ...]] = {
    "onnxruntime": ("float32", "int8"),
    "ncnn": ("float32", "float16", "bfloat16"),
    "mnn": ("float32", "float16"),
    "tflite": ("float32",),
    "tflite-micro": ("int8",),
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
    decode: Literal["reduced", "full"]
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
    """A plan for int8. Without `float_layers` it is unresolved, and a build scans for them."""

    weight_bits: Literal[7, 8]
    activations: Literal["per_token", "per_tensor", "static"]
    target_cosine: float | None = Field(gt=0, lt=1)
    calibration_size: int = Field(ge=1)
    calibration_digest: str | None = None
    float_layers: tuple[str, ...] | None = None

    @field_validator("float_layers")
    @classmethod
    def _as_a_set(cls, layers: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if layers is None else tuple(sorted(set(layers)))


class Tower(Section):
    runtime: Runtime
    backend: Backend
    opset: int | None = Field(ge=9)  # of the ONNX graph on the way, and null where there is none
    precision: Precision
    quantization: Quantization | None = None
    rewrites: tuple[Rewrite, ...] | None = None
    dynamic: Literal[True] | None = None

    @model_validator(mode="after")
    def _int8_has_a_plan(self) -> Self:
        if (self.precision == "int8") != (self.quantization is not None):
            raise ValueError("'quantization' is required for int8, and must be null for float32")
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
        if (plan := self.quantization) is None:
            return self
        if (plan.activations == "static") != (runtime == "tflite-micro"):
            raise ValueError("static activations are for tflite-micro, which takes no others")
        if needs_onnx and ((self.opset or 0) < 18 or plan.target_cosine is None):
            raise ValueError("dynamic int8 needs a target_cosine, and opset 18 or more")
        return self

    @field_validator("rewrites")
    @classmethod
    def _as_a_set(cls, names: tuple[Rewrite, ...] | None) -> tuple[Rewrite, ...] | None:
        return tuple(sorted(set(names or ()))) or None

    @property
    def resolved(self) -> bool:
        return self.quantization is None or self.quantization.float_layers is not None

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
        """Plans are for ONNX Runtime, so the tower moves there."""
        tower = self.tower(side) if self.tower(side).runtime == "onnxruntime" else PLAIN_ONNX
        tower = tower.changed(precision="int8" if plan else "float32", quantization=plan)
        return self.changed(**{f"{side}_tower": tower})

    def in_float32(self) -> Self:
        return self.with_plan("image", None).with_plan("text", None)
