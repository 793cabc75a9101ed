"""One vector a picture from any bundle, at the length that the network gave it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.core.bundle import PROBES, AnyBundle
from cookbook.core.errors import InputError
from cookbook.core.progress import track
from cookbook.inputs.photos import Pixels, fitted, load_photo, to_tensor
from cookbook.measure.agreement import measure_agreement, tolerance_for
from cookbook.runtimes.parts import parts_of
from cookbook.runtimes.runner import Arrays
from cookbook.vectors.embeddings import Floats


class FeatureExtractor:
    """It takes the first output that is one vector, or else the first of any shape."""

    def __init__(self, bundle: AnyBundle, *, checked: bool = True) -> None:
        part = next(iter(parts_of(bundle).values()))
        if not part.preprocessing:
            raise InputError(
                f"{bundle.folder} takes no pictures. Export it again with --mean and --std."
            )
        self.feature_version = bundle.snapshot.feature_version
        self.graph, self.recipe, self._probe = part.graph, part.preprocessing, part.probes[0]
        outputs = part.graph.outputs
        vectors = (name for name, spec in outputs.items() if sum(n != 1 for n in spec.shape) == 1)
        self.output = next(vectors, next(iter(outputs)))
        self._runner = part.graph.open(threads=1)
        if checked:
            agreement = measure_agreement(part.expected[:1], [self._runner.run(self._probe)])
            if agreement.cosine_min < tolerance_for(part.graph.settings).cosine:
                raise InputError(
                    f"{bundle.folder} no longer gives the outputs in {PROBES} ({agreement}). "
                    "Install the runtime's version that its snapshot.json records, or rebuild it."
                )

    def inputs(self, pixels: Pixels) -> Arrays:
        return {**self._probe, next(iter(self._probe)): to_tensor(pixels, self.recipe)}

    def of_pixels(self, pixels: Pixels) -> Floats:
        """In the output's own shape, less its batch axis."""
        output = self._runner.run(self.inputs(pixels))[self.output]
        return np.asarray(output[0] if output.ndim > 1 else output, np.float32)

    def of_image(self, image: Image.Image) -> Floats:
        return self.of_pixels(np.asarray(fitted(image, self.recipe))).ravel()

    def of_photos(self, paths: Sequence[Path], progress: str | None = None) -> Floats:
        photos = (load_photo(path, self.recipe) for path in track(paths, progress, len(paths)))
        return np.stack([self.of_pixels(photo.pixels).ravel() for photo in photos])
