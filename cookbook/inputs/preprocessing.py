"""What a snapshot records of how photos, sentences and video frames become a model's input."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from cookbook.core.schema import Cost, Section

Method = Literal["frame", "slicing", "tsn", "tsn-learned", "conv3d", "conv3d-2d", "split"]
Packing = Literal["frame-major", "channel-major", "5-d"]
Normalisation = Literal["l2", "none"]
METHODS: tuple[Method, ...] = get_args(Method)
ON_FEATURES: tuple[Method, ...] = ("frame", "tsn", "tsn-learned", "split")
MAX_FRAMES = 64
MAX_FPS = 120

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Positive = Annotated[float, Field(gt=0)]
Byte = Annotated[int, Field(ge=0, le=255)]
Decode = Literal["smallest", "reduced", "full"]
Extent = Annotated[int, Field(ge=1, le=4096)]
TokenId = Annotated[int, Field(ge=0)]
# An odd margin is halved as torchvision rounds it, or for "crop-floor" as transformers does.
Resize = Literal["squash", "crop", "crop-floor"]
Filter = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


class Preprocessing(Section):
    decode: Annotated[Decode, Cost("photos are decoded at another size")]
    orientation: Annotated[Literal["upright"], Cost("photos are turned another way")]
    color: Annotated[Literal["srgb"], Cost("pixels are in another colour space")]
    background: Annotated[tuple[Byte, Byte, Byte], Cost("transparent pixels get another colour")]
    resize: Annotated[Resize, Cost("photos are fitted to the input another way")]
    # For a crop: the size from which the centre is cut.
    shorter_side: Annotated[Extent | None, Cost("another part of each photo is cut out")] = None
    width: Annotated[Extent, Cost("the tower sees another size")]
    height: Annotated[Extent, Cost("the tower sees another size")]
    filter: Annotated[Filter, Cost("photos are resampled another way")]
    rescale: Annotated[Positive, Cost("every pixel is scaled differently")]
    mean: Annotated[tuple[float, float, float], Cost("every pixel is shifted differently")]
    std: Annotated[tuple[Positive, Positive, Positive], Cost("every pixel is scaled differently")]

    @model_validator(mode="after")
    def _a_crop_fits(self) -> Self:
        if (self.resize != "squash") != (self.shorter_side is not None):
            raise ValueError("'shorter_side' is required for crop, and must be null for squash")
        if self.shorter_side and self.shorter_side < max(self.width, self.height):
            raise ValueError("'shorter_side' must not be less than the width or the height")
        return self

    def squashed(self, width: int, height: int) -> Self:
        return self.changed(resize="squash", shorter_side=None, width=width, height=height)


class Tokenization(Section):
    kind: Annotated[Literal["sentencepiece", "clip-bpe"], Cost("sentences are split another way")]
    digest: Annotated[Sha256, Cost("another vocabulary gives other token ids")]
    lowercase: Annotated[bool, Cost("capitals give other tokens")]
    strip_punctuation: Annotated[bool, Cost("punctuation gives other tokens")]
    length: Annotated[int, Field(ge=2, le=4096), Cost("the tower pools at another position")]
    padding: Annotated[Literal["right"], Cost("the tower has no mask, so it reads the padding")]
    pad_id: Annotated[TokenId, Cost("the tower has no mask, so it reads the padding")]
    start_id: Annotated[TokenId | None, Cost("sentences start with another token")] = None
    end_id: Annotated[TokenId, Cost("sentences end in another token")]


class TextInput(Section):
    """For a network that takes a sentence, as `input_ids` and `attention_mask`."""

    digest: Sha256  # of tokenizer.json
    length: int = Field(ge=2, le=4096)
    pad_id: TokenId
    padding: Literal["right", "left"]


class Video(Section):
    """For a network that classifies a window of frames."""

    method: Method
    frames: int = Field(ge=2, le=MAX_FRAMES)
    fps: float = Field(gt=0, le=MAX_FPS)  # of the samples, whatever the file's own rate
    picture: Preprocessing  # of each frame
    packing: Packing | None = None  # where the network takes pixels
    features: str | None = None  # or else the feature version of the network for one frame
    normalisation: Normalisation | None = None  # of those features

    @model_validator(mode="after")
    def _pixels_or_features(self) -> Self:
        given = (bool(self.features), bool(self.normalisation), not self.packing)
        if set(given) != {self.method in ON_FEATURES}:
            needs = "'features' and 'normalisation'" if self.method in ON_FEATURES else "'packing'"
            raise ValueError(f"{self.method} needs {needs}, and null for the rest")
        return self


def make_preprocessing(**given: Any) -> Preprocessing:
    """Return these settings, with the rest as a viewer would show the photo."""
    viewer = {"decode": "full", "orientation": "upright", "color": "srgb", "background": (255,) * 3}
    resize = "crop" if given.get("shorter_side") else "squash"
    return Preprocessing.model_validate({**viewer, "rescale": 1 / 255, "resize": resize, **given})
