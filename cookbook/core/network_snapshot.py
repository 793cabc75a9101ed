"""The snapshot of any one network, as `cookbook export` writes it."""

from typing import Annotated, Literal

from pydantic import Field

from cookbook.core.digests import short_digest
from cookbook.core.section import Section
from cookbook.core.snapshot import Preprocessing, Recorded, Snapshot, Trained
from cookbook.core.tower import Tower
from cookbook.core.video_snapshot import Video


class Network(Trained):
    """Its digest is of the tensors themselves, whichever file they came from."""

    random_seed: int | None = None  # set where the weights are random


class Tensor(Section):
    name: str = Field(min_length=1)
    shape: tuple[Annotated[int, Field(ge=1)], ...]
    dtype: Literal["float32", "int64", "int32", "bool"]


class NetworkSnapshot(Recorded):
    kind: Literal["network"] = "network"
    model: Network
    inputs: tuple[Tensor, ...] = Field(min_length=1)
    outputs: tuple[Tensor, ...] = Field(min_length=1)
    preprocessing: Preprocessing | None  # of the first input, where that is a photo
    video: Video | None = None  # where that is a window of frames
    graph: Tower
    threads: int = Field(default=1, ge=1, le=1024)

    @property
    def space_id(self) -> str:
        return self.model.space_id

    @property
    def feature_version(self) -> str:
        ends = [[tensor.hashed() for tensor in end] for end in (self.inputs, self.outputs)]
        picture = self.preprocessing.hashed() if self.preprocessing else None
        window = [self.video.hashed()] if self.video else []
        return short_digest([self.space_id, ends, picture, self.graph.identity(), *window])

    @property
    def query_version(self) -> str:
        """It has no query side, so this moves with the space alone."""
        return short_digest([self.space_id])


AnySnapshot = Snapshot | NetworkSnapshot
