"""A notebook's `model` for features: any MODEL, or the snapshot or bundle of a single network."""

from cookbook.core.bundle import AnyBundle
from cookbook.core.errors import InputError
from cookbook.core.network_snapshot import NetworkSnapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE, load_any_snapshot
from cookbook.recipes.cached_exports import exporter, named_network
from cookbook.recipes.feature_bundles import feature_bundle, located
from cookbook.recipes.networks import Loading, Prepared, prepare
from cookbook.recipes.targets import Target, fresh_log


def bundle_for(model: str) -> AnyBundle:
    """A model that has no bundle yet goes to MNN."""
    return feature_bundle(model) if _is_recorded(model) else exporter(model)(Target("mnn"))


def network_for(model: str) -> Prepared:
    """In torch, to be exported again in other ways."""
    if not _is_recorded(model):
        return named_network(model)
    snapshot = load_any_snapshot(located(model))
    if not isinstance(snapshot, NetworkSnapshot):
        raise InputError(f"{model} is for photo search. Name a single network.")
    return prepare(snapshot.model.source, Loading.of(snapshot), fresh_log(model))


def _is_recorded(model: str) -> bool:
    path = located(model)
    return path.suffix == ".json" or (path / FILE_IN_BUNDLE).exists()
