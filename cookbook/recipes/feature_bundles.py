"""The bundle behind a threshold or a tracker: a user's, or one of two that are built on demand."""

from pathlib import Path

from cookbook.core.bundle import AnyBundle, NetworkBundle
from cookbook.core.locations import shipped
from cookbook.core.network_snapshot import NetworkSnapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE, load_any_snapshot
from cookbook.recipes.bundles import built_once, resolve_any_bundle

_SHIPPED = ("features", "appearance")


def feature_bundle(reference: str) -> AnyBundle:
    path = located(reference)
    if not path.is_file() or not isinstance(snapshot := load_any_snapshot(path), NetworkSnapshot):
        return resolve_any_bundle(reference)
    return built_once(snapshot, str(path), NetworkBundle.open)


def feature_version(reference: str) -> str:
    """A snapshot tells it without being built."""
    path = located(reference)
    snapshot = load_any_snapshot(path) if path.is_file() else feature_bundle(reference).snapshot
    return snapshot.feature_version


def located(reference: str) -> Path:
    path = Path(reference).expanduser()
    # A folder that only happens to have such a name is no bundle.
    if reference in _SHIPPED and not (path / FILE_IN_BUNDLE).exists():
        return shipped("snapshots") / "networks" / f"{reference}.json"
    return path
