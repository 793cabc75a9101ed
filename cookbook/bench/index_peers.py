"""Indexing with transformers in float32. Run as a program, so that its memory is its own.

Usage: python -m cookbook.bench.index_peers plain|tuned BUNDLE FOLDER THREADS PHOTOS
It prints the seconds that the loop took, without imports, loading and a first photo.
"""

import sys
import time
from pathlib import Path

import torch
from PIL import Image, ImageOps

from cookbook.bundle.snapshot import for_search
from cookbook.core.processes import parallel_map
from cookbook.inputs.folders import walk_photos
from cookbook.resolve import find_snapshot
from cookbook.toolchain.models.reference import Reference, open_upright
from cookbook.toolchain.towers import Towers


def plain_loop(reference: Reference, paths: list[Path], threads: int) -> None:
    """Embed one photo after another, with torch on all cores."""
    torch.set_num_threads(threads)
    for path in paths:
        reference.image_features([open_upright(path)])


def tuned_loop(reference: Reference, paths: list[Path], threads: int) -> None:
    """Our pipeline's tricks without int8: reduced decoding, and one photo a core."""
    least = 2 * reference.model.config.vision_config.image_size

    def embed(path: Path) -> None:
        torch.set_num_threads(1)
        with Image.open(path) as image:
            image.draft(None, (least, least))
            reference.image_features([ImageOps.exif_transpose(image).convert("RGB")])

    list(parallel_map(embed, paths, threads))


def main(kind: str, bundle: str, folder: str, threads: str, photos: str) -> None:
    snapshot = for_search(find_snapshot(bundle), bundle)
    reference = Reference(Towers(snapshot).checkpoint, snapshot.space_id)
    paths = [Path(file.path) for file in walk_photos([Path(folder)])][: int(photos)]
    loop = {"plain": plain_loop, "tuned": tuned_loop}[kind]
    loop(reference, paths[:1], int(threads))
    start = time.perf_counter()
    loop(reference, paths, int(threads))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
