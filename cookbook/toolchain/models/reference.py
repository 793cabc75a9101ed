"""transformers in float32, used as its documentation shows. It shares no code with a bundle."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from cookbook.core.progress import track
from cookbook.toolchain.models.checkpoint import Checkpoint, load_model, load_processor
from cookbook.vectors.embeddings import Embeddings, Floats


class Reference:
    def __init__(self, checkpoint: Checkpoint, space: str) -> None:
        self.model = load_model(checkpoint)
        self.processor = load_processor(checkpoint)
        self._space = space

    def embed_photos(self, paths: Sequence[Path], progress: str | None = None) -> Embeddings:
        def embed(batch: Sequence[Path]) -> Floats:
            return self.image_features([open_upright(path) for path in batch])

        return self._in_batches(embed, paths, 8, progress)

    def embed_texts(self, texts: Sequence[str], progress: str | None = None) -> Embeddings:
        return self._in_batches(self._text_features, texts, 25, progress)

    def image_features(self, images: list[Image.Image]) -> Floats:
        inputs = self.processor(images=images, return_tensors="pt")
        return _pooled(self.model.get_image_features, inputs)

    def token_ids(self, texts: Sequence[str]) -> Any:
        positions = self.model.config.text_config.max_position_embeddings
        length = min(self.processor.tokenizer.model_max_length, positions)
        padded = {"padding": "max_length", "max_length": length, "truncation": True}
        return self.processor(text=list(texts), return_tensors="pt", **padded)["input_ids"]

    def _text_features(self, texts: Sequence[str]) -> Floats:
        return _pooled(self.model.get_text_features, {"input_ids": self.token_ids(texts)})

    def _in_batches(
        self, embed: Callable[[Any], Floats], items: Sequence[Any], size: int, label: str | None
    ) -> Embeddings:
        rows = (row for at in range(0, len(items), size) for row in embed(items[at : at + size]))
        return Embeddings(list(track(rows, label, len(items))), self._space)


def open_upright(path: Path) -> Image.Image:
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return image if image.mode == "RGB" else image.convert("RGB")


def _pooled(features: Any, inputs: Any) -> Floats:
    with torch.inference_mode():
        return np.asarray(features(**inputs).pooler_output)
