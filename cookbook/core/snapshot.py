"""The snapshot: a recipe for a bundle, and the three identities that follow from it."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from cookbook.core.digests import short_digest
from cookbook.core.section import Section
from cookbook.core.tower import PLAIN_ONNX, Quantization, Tower

FORMAT = 2
IDENTITIES = ("space_id", "feature_version", "query_version")
# These say what was measured, and how. The other fields are the recipe.
RECORDS = ("data", "seeds", "tolerances", "results", "versions")

Side = Literal["image", "text"]
SIDES: tuple[Side, Side] = ("image", "text")

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Byte = Annotated[int, Field(ge=0, le=255)]
Extent = Annotated[int, Field(ge=1, le=4096)]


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
    # An odd margin is halved as torchvision rounds it, or for "crop-floor" as transformers does.
    resize: Literal["squash", "crop", "crop-floor"]
    shorter_side: Extent | None = None  # for a crop: the size from which the centre is cut
    width: Extent
    height: Extent
    filter: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
    rescale: Positive
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]

    @model_validator(mode="after")
    def _a_crop_fits(self) -> Self:
        if (self.resize != "squash") != (self.shorter_side is not None):
            raise ValueError("'shorter_side' is required for crop, and must be null for squash")
        if self.shorter_side and self.shorter_side < max(self.width, self.height):
            raise ValueError("'shorter_side' must not be less than the width or the height")
        return self


class Tokenization(Section):
    kind: Literal["sentencepiece", "clip-bpe"]
    digest: Sha256
    lowercase: bool
    strip_punctuation: bool
    length: int = Field(ge=2, le=4096)
    padding: Literal["right"]
    pad_id: int = Field(ge=0)
    start_id: int | None = Field(default=None, ge=0)
    end_id: int = Field(ge=0)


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
