"""Photo search on another runtime or backend."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from cookbook.core.bundle import Bundle, writing_bundle
from cookbook.core.errors import InputError
from cookbook.core.snapshot import SIDES, Side, Snapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE
from cookbook.core.tower import Tower
from cookbook.recipes.targets import first_that_works


def on_runtime(snapshot: Snapshot, attempts: Sequence[Tower]) -> Snapshot:
    for side in SIDES:
        snapshot = tower_on_runtime(snapshot, side, attempts)
    return snapshot


def tower_on_runtime(snapshot: Snapshot, side: Side, attempts: Sequence[Tower]) -> Snapshot:
    """A query is one short run, which would not repay loading a GPU."""
    from cookbook.recipes.towers import Towers

    def attempt(settings: Tower) -> Snapshot:
        tower = settings if side == "image" else settings.changed(backend="cpu")
        moved = snapshot.changed(**{f"{side}_tower": tower}, results={})
        Towers(moved).graph(side)
        return moved

    return first_that_works(attempt, attempts)


@contextmanager
def with_backend(bundle: Bundle, backend: str) -> Iterator[Bundle]:
    """A passing copy whose image tower runs there. Its graphs are the same, so no torch runs."""
    tower = bundle.snapshot.image_tower
    if tower.backend == backend:
        yield bundle
        return
    try:
        snapshot = bundle.snapshot.changed(image_tower=tower.changed(backend=backend))
    except ValidationError as error:
        raise InputError(
            f"Only ncnn has the backend {backend}, and this bundle is for {tower.runtime}. "
            "Make one with: cookbook export photo-search --to ncnn --out FOLDER"
        ) from error
    with tempfile.TemporaryDirectory() as scratch:
        with writing_bundle(Path(scratch, "bundle"), snapshot) as draft:
            for name in set(bundle.digests) - {FILE_IN_BUNDLE}:
                (draft / name).symlink_to((bundle.folder / name).absolute())
        yield Bundle.open(Path(scratch, "bundle"))
