"""From a file's bytes to its faces. Most photos have none, and those are decoded only once."""

import io
import os
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from PIL import Image

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.faces import Box, FaceDetector, Spot
from cookbook.inputs.media import Medium, decode_medium
from cookbook.inputs.photos import Bounded, Decoded, decode_photo
from cookbook.photos.library.reading import UNREADABLE, Failure, LocalEmbedder, stamp_of

# By file, and only for one run: what is not in it is located again.
Located = dict[int, list[Spot]]

_PORTRAIT = (96, 96)
_SIDE_FOR_TILES = 1.4  # of the snapshot's `scan_side`, which is that of a square


class FoundFace(NamedTuple):
    box: Box
    score: float
    vector: bytes
    portrait: bytes


class LocatingEmbedder(LocalEmbedder):
    """The image tower's embedder, which also runs the face detector on what it has decoded."""

    def __init__(self, bundle: Bundle, threads: int, faces: Bundle, located: Located) -> None:
        super().__init__(bundle, threads)
        snapshot, self._located = faces.face_snapshot, located
        self._detector = FaceDetector(
            snapshot, faces.part("detector").open(1, _callers(faces, threads))
        )
        self._also = Bounded(round(_SIDE_FOR_TILES * snapshot.detection.scan_side), roughly=True)

    def _decode(self, stream: BinaryIO, medium: Medium) -> list[Decoded]:
        if medium != "photo":
            return super()._decode(stream, medium)
        key, photo = _key(stream), decode_photo(stream, self._preprocessing, self._also)
        if photo.also and self._detector.finest_step(photo.also) >= 1:
            self._located[key] = self._detector.locate(photo.also)
        return [replace(photo, also=None)]


class FaceEmbedder:
    """On this machine, or on a cluster's worker."""

    def __init__(self, bundle: Bundle, threads: int, located: Located) -> None:
        self._located = located
        self._finder, self.threads = bundle.face_finder(callers=_callers(bundle, threads)), threads

    def embed(self, stream: BinaryIO, medium: Medium) -> list[FoundFace] | Failure:
        if (known := self._located.pop(_key(stream), None) if self._located else None) == []:
            return []
        try:
            (photo,) = decode_medium(stream, medium, self._finder.sizing)
        except UNREADABLE as error:
            return Failure.of(error)
        found = []
        for face in self._finder.find(photo, known):
            Image.fromarray(face.aligned).resize(_PORTRAIT).save(jpeg := io.BytesIO(), "JPEG")
            vector = face.vector.astype("<f4").tobytes()
            found.append(FoundFace(face.box, face.score, vector, jpeg.getvalue()))
        return found

    def close(self) -> None:
        """Nobody waits for longer than one photo takes."""


def _callers(bundle: Bundle, threads: int) -> int:
    """ONNX Runtime takes any number, and for one plans its memory, which small graphs repay."""
    return 1 if all(part.graph.runtime.runs_onnx for part in bundle.parts.values()) else threads


def _key(stream: BinaryIO) -> int:
    return hash((os.fstat(stream.fileno()).st_ino, stamp_of(stream)))
