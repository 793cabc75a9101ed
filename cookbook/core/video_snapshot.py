"""What a snapshot records of a network that classifies a window of frames."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from cookbook.core.section import Section
from cookbook.core.snapshot import Preprocessing

Method = Literal["frame", "slicing", "tsn", "tsn-learned", "conv3d", "conv3d-2d", "split"]
Packing = Literal["frame-major", "channel-major", "5-d"]
Normalisation = Literal["l2", "none"]
METHODS: tuple[Method, ...] = get_args(Method)
ON_FEATURES: tuple[Method, ...] = ("frame", "tsn", "tsn-learned", "split")
MAX_FRAMES = 64
MAX_FPS = 120


class Video(Section):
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
