"""A graph together with its preprocessing: photos or sentences in, vectors out."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from cookbook.backends.graph import Runner, unit_vector
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.faces import Face
from cookbook.bundle.snapshot import FaceSnapshot, SearchSnapshot
from cookbook.bundle.text_side import THREADS, probe_mark
from cookbook.core.errors import InputError
from cookbook.core.processes import parallel_map
from cookbook.core.progress import track, warn
from cookbook.inputs.media import load_medium
from cookbook.inputs.photos import Pixels, fitted, load_photo, photo_pixels, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.vectors.embeddings import Embeddings, Floats

Item = TypeVar("Item")


class _Encoder:
    def __init__(self, runner: Runner, snapshot: SearchSnapshot) -> None:
        self._runner = runner
        self._snapshot = snapshot

    def _embed_all(
        self, embed: Callable[[Item], Floats], items: Sequence[Item], label: str | None
    ) -> Embeddings:
        rows = list(track(parallel_map(embed, items), label, len(items)))
        shape = (len(rows), self._snapshot.model.dimension)
        return Embeddings(np.reshape(rows, shape), self._snapshot.space_id)


class ImageEncoder(_Encoder):
    def embed_pixels(self, pixels: Pixels) -> Floats:
        return unit_vector(self._runner, to_tensor(pixels, self._snapshot.preprocessing))

    def embed_photo(self, path: Path) -> Floats:
        return self.embed_pixels(load_photo(path, self._snapshot.preprocessing).pixels)

    def embed_photos(self, paths: Sequence[Path], progress: str | None = None) -> Embeddings:
        return self._embed_all(self.embed_photo, paths, progress)


class TextEncoder(_Encoder):
    def __init__(self, runner: Runner, snapshot: SearchSnapshot, tokenizer: Tokenizer) -> None:
        super().__init__(runner, snapshot)
        self.tokenizer = tokenizer

    def embed_text(self, text: str) -> Floats:
        return unit_vector(self._runner, self.tokenizer.encode(text).ids)

    def embed_texts(self, texts: Sequence[str], progress: str | None = None) -> Embeddings:
        return self._embed_all(self.embed_text, texts, progress)


def load_image_encoder(bundle: Bundle, *, threads: int = 1, callers: int = 1) -> ImageEncoder:
    """Load the image tower. For throughput, keep `threads` at 1 and use `callers` threads."""
    snapshot = bundle.search_snapshot
    mark = probe_mark(bundle.digests, "image", snapshot.image_tower, prepack_weights=True)
    return ImageEncoder(bundle.part("image").open(threads, callers, mark=mark), snapshot)


def check_probes(bundle: Bundle, sides: Sequence[str]) -> None:
    """Run the towers' probes as indexing and a search would, unless they have passed here."""
    for side in sides:
        settings, prepack = bundle.snapshot.settings(side), side == "image"
        mark = probe_mark(bundle.digests, side, settings, prepack_weights=prepack)
        if not (mark and mark.exists()):
            bundle.part(side).open(THREADS, prepack_weights=prepack, mark=mark)


def load_text_encoder(
    bundle: Bundle, *, threads: int = 1, prepack_weights: bool = True
) -> TextEncoder:
    bundle.check_current()
    snapshot, tokenizer = bundle.search_snapshot, bundle.load_tokenizer()
    runner = bundle.part("text", tokenizer).open(threads, prepack_weights=prepack_weights)
    return TextEncoder(runner, snapshot, tokenizer)


class FeatureExtractor:
    """One vector a picture from any bundle, at the length that the network gave it.

    It takes the first output that is one vector, or else the first of any shape.
    """

    def __init__(self, bundle: Bundle, *, checked: bool = True) -> None:
        if isinstance(bundle.snapshot, FaceSnapshot):
            raise InputError(f"{bundle.folder} is for faces.", "Name a single network.")
        part = bundle.part()
        if not part.preprocessing:
            raise InputError(
                f"{bundle.folder} takes no photos.", "Export it with --mean and --std."
            )
        self.feature_version = bundle.snapshot.feature_version
        self.graph, self.preprocessing = part.graph, part.preprocessing
        self.inputs = part.pixel_inputs
        outputs = part.graph.outputs
        vectors = (name for name, spec in outputs.items() if sum(n != 1 for n in spec.shape) == 1)
        self.output = next(vectors, next(iter(outputs)))
        self._runner = part.open() if checked else part.graph.open(1)

    def of_pixels(self, pixels: Pixels) -> Floats:
        """Return the output in its own shape, less its batch axis."""
        output = self._runner.run(self.inputs(pixels))[self.output]
        return np.asarray(output[0] if output.ndim > 1 else output, np.float32)

    def of_image(self, image: Image.Image) -> Floats:
        return self.of_pixels(np.asarray(fitted(image, self.preprocessing))).ravel()

    def of_photos(self, paths: Sequence[Path], progress: str | None = None) -> Floats:
        photos = (photo_pixels(p, self.preprocessing) for p in track(paths, progress, len(paths)))
        return np.stack([self.of_pixels(pixels).ravel() for pixels in photos])


class FaceExtractor:
    """One vector a photo from a faces bundle: its main face's."""

    def __init__(self, bundle: Bundle) -> None:
        self.feature_version = bundle.snapshot.feature_version
        self._finder = bundle.face_finder(THREADS)

    def of_photos(self, paths: Sequence[Path], progress: str | None = None) -> Floats:
        return np.stack([self.main_face(p).vector for p in track(paths, progress, len(paths))])

    def main_face(self, path: Path) -> Face:
        photo = load_medium(path, self._finder.sizing)
        if not (faces := self._finder.find(photo)):
            raise InputError(
                f"There is no face in {path}.", "Choose a photo that shows one clearly."
            )

        def prominence(face: Face) -> float:
            left, top, right, bottom = face.box
            off_centre = math.dist((left + right, top + bottom), photo.size) / 2
            return (right - left) * (1 - off_centre / math.hypot(*photo.size)) ** 3

        main = max(faces, key=prominence)
        if len(faces) > 1:
            box = ", ".join(f"{edge:.0f}" for edge in main.box)
            warn(f"{path} has several faces ({len(faces)}). The main one is used, at {box}.")
        return main


Extractor = FeatureExtractor | FaceExtractor


def load_extractor(bundle: Bundle) -> Extractor:
    is_for_faces = isinstance(bundle.snapshot, FaceSnapshot)
    return FaceExtractor(bundle) if is_for_faces else FeatureExtractor(bundle)
