"""A window as the one tensor that a network takes."""

import numpy as np

from cookbook.core.video_snapshot import Normalisation, Packing
from cookbook.vectors.embeddings import Floats


def packed(frames: Floats, packing: Packing) -> Floats:
    """From `(time, 3, height, width)`. Frame-major is RGBRGB..., and channel-major RR..GG..BB.."""
    ordered = frames if packing == "frame-major" else frames.swapaxes(0, 1)
    shape = ordered.shape if packing == "5-d" else (-1, *frames.shape[2:])
    return np.ascontiguousarray(ordered).reshape(1, *shape)


def normalised(features: Floats, normalisation: Normalisation | None) -> Floats:
    if normalisation != "l2":
        return features
    lengths = np.linalg.norm(features, axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, 1e-12), np.float32)
