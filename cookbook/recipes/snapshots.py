"""Snapshots as notebooks and builds start from them, and as they record them."""

from pathlib import Path
from typing import Any

from cookbook.core.snapshot import Snapshot
from cookbook.core.snapshot_file import (
    DEFAULT_SNAPSHOT,
    FILE_IN_BUNDLE,
    load_snapshot,
    save_snapshot,
    shipped_snapshots,
)
from cookbook.core.versions import with_versions


def snapshot_for(model: str) -> Snapshot:
    """A notebook's `model` parameter: a snapshot, a bundle, a hub id or a checkpoint's folder.

    A shipped snapshot's checkpoint comes with its plan. Any other starts in float32.
    """
    path = Path(model).expanduser()
    for planned in map(load_snapshot, (DEFAULT_SNAPSHOT, "photo-search-multilingual")):
        if model == planned.model.source:
            return planned
    if model in shipped_snapshots() or path.suffix == ".json" or (path / FILE_IN_BUNDLE).exists():
        return load_snapshot(model)

    from cookbook.models.checkpoint import fetch_checkpoint
    from cookbook.models.siglip import describe_checkpoint

    return describe_checkpoint(fetch_checkpoint(model))


def record(
    snapshot: Snapshot,
    results: dict[str, Any],
    out: str,
    notebook: str,
    *,
    data: dict[str, str],
    seeds: dict[str, int] | None = None,
    tolerances: dict[str, float | None],
) -> Path:
    """Write a notebook's snapshot, with its results, where `cookbook run` expects it."""
    path = recorded_path(Path(out).expanduser(), notebook)
    measured = snapshot.changed(
        results=results, data=data, seeds=seeds or {}, tolerances=tolerances
    )
    save_snapshot(with_versions(measured), path)
    return path


def record_measurement(
    snapshot: Snapshot,
    path: Path,
    results: dict[str, Any],
    data: dict[str, str],
    seeds: dict[str, int],
) -> None:
    """Write what a command measured with a bundle."""
    measured = snapshot.changed(results=results, data=data, seeds=seeds, tolerances={})
    save_snapshot(with_versions(measured, built_here=False), path)


def recorded_path(out: Path, notebook: str) -> Path:
    return out / f"{notebook}.json"
