"""Snapshots as notebooks and builds start from them, and as they record them."""

from pathlib import Path
from typing import Any

from cookbook.core.snapshot import Recorded, Snapshot
from cookbook.core.snapshot_file import (
    DEFAULT_SNAPSHOT,
    FILE_IN_BUNDLE,
    load_snapshot,
    save_snapshot,
    shipped_snapshots,
)
from cookbook.core.user_code import is_function
from cookbook.core.versions import with_versions


def is_photo_search(model: str) -> bool:
    """Whether MODEL has the two towers that `snapshot_for` describes, or is a single network."""
    from cookbook.models.checkpoint import FAMILIES
    from cookbook.models.zoo import read_config

    if is_function(model) or model.startswith(("timm:", "torchvision:", "features:")):
        return False
    return (
        _shipped_for(model) is not None
        or _is_snapshot(model)
        or read_config(model).get("model_type") in FAMILIES
    )


def _is_snapshot(model: str) -> bool:
    path = Path(model).expanduser()
    return (
        model in shipped_snapshots() or path.suffix == ".json" or (path / FILE_IN_BUNDLE).exists()
    )


def _shipped_for(source: str) -> Snapshot | None:
    planned = map(load_snapshot, (DEFAULT_SNAPSHOT, "photo-search-multilingual"))
    return next((snapshot for snapshot in planned if snapshot.model.source == source), None)


def snapshot_for(model: str) -> Snapshot:
    """A notebook's `model` parameter: a snapshot, a bundle, a hub id or a checkpoint's folder.

    A shipped snapshot's checkpoint comes with its plan. Any other starts in float32.
    """
    if planned := _shipped_for(model):
        return planned
    if _is_snapshot(model):
        return load_snapshot(model)

    from cookbook.models.checkpoint import fetch_checkpoint
    from cookbook.models.describing import describe_checkpoint

    return describe_checkpoint(fetch_checkpoint(model))


def record(
    snapshot: Recorded,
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
    snapshot: Recorded,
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
