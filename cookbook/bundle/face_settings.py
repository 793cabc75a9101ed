"""What a snapshot records of finding, aligning and matching faces."""

from typing import Annotated, Literal

from pydantic import Field

from cookbook.core.schema import Cost, Section

Share = Annotated[float, Field(gt=0, lt=1)]
Side = Annotated[int, Field(ge=192, le=8192)]
Point = tuple[float, float]
Distance = Annotated[float, Field(gt=0)]


class FaceDetection(Section):
    # A photo is decoded at the least size whose longer side is this or more.
    decode_side: Annotated[Side, Cost("small faces have other pixels")]
    # For its finest tiles, a photo is shrunk to the area of a square of this side.
    scan_side: Annotated[Side, Cost("other small faces are found")]
    tile_overlap: Annotated[int, Field(ge=0, le=96), Cost("other faces are cut by a tile's edge")]
    candidate_score: Annotated[Share, Cost("other boxes get a closer look")]
    company_score: Annotated[Share, Cost("other boxes do so beside a face of their size")]
    # The side of that closer look, in widths of the face.
    close_up: Annotated[float, Field(ge=1, le=10), Cost("landmarks are found at another size")]
    least_score: Annotated[Share, Cost("other boxes count as faces")]  # in the close-up
    sure_score: Annotated[Share, Cost("other boxes count whatever their close-up scores")]
    least_width: Annotated[int, Field(ge=0), Cost("other faces are too small to count")]  # pixels
    nms_iou: Annotated[Share, Cost("other boxes are taken for one face")]


class Alignment(Section):
    # Where the eyes, nose and mouth go, as shares of the embedder's width and height.
    points: Annotated[tuple[Point, Point, Point, Point], Cost("faces are cut out another way")]
    mirror: Annotated[bool, Cost("vectors are averaged with the mirror image's, or not")]


class Matching(Section):
    """Distances are Euclidean: for `cosine`, between vectors of length 1."""

    metric: Annotated[Literal["euclidean", "cosine"], Cost("faces are compared another way")]
    same_person: Annotated[Distance, Cost("other pairs of faces are accepted")]
    false_accept_rate: Annotated[float, Field(ge=0, le=1), Cost("it was measured", ("none",))]
    # Groups merge up to this root mean square of the distances between their faces.
    same_group: Annotated[Distance, Cost("other faces are grouped")]
    # In the photo's pixels. Blurred faces look alike, so narrower ones stay out of groups.
    least_width: Annotated[int, Field(ge=0), Cost("other faces are too small to group")]
