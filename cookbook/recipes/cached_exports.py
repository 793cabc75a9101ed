"""Exports that notebooks, benchmarks and tests share."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from cookbook.core.bundle import AnyBundle, NetworkBundle
from cookbook.core.cache import one_maker
from cookbook.core.digests import short_digest
from cookbook.core.errors import CheckError, InputError
from cookbook.core.locations import cache_folder
from cookbook.recipes.build import cached_bundle
from cookbook.recipes.exporting import export_network
from cookbook.recipes.networks import Loading, Prepared, prepare
from cookbook.recipes.retargeting import on_runtime
from cookbook.recipes.snapshots import is_photo_search, snapshot_for
from cookbook.recipes.targets import Target, fresh_log
from cookbook.recipes.towers import converter_versions
from cookbook.runtimes.parts import network_part

RANDOM = " (random)"  # after a model's name, in a notebook's parameter


def has_two_towers(model: str) -> bool:
    return not model.endswith(RANDOM) and is_photo_search(model)


def named_network(model: str, mean: Sequence[float] = (), std: Sequence[float] = ()) -> Prepared:
    """A notebook's `model` as one network. Of two towers, that is the image's."""
    if has_two_towers(model):
        model = snapshot_for(model).model.source
    picture = {name: given for name, given in (("mean", mean), ("std", std)) if given}
    loading = Loading(random_weights=model.endswith(RANDOM), picture=picture)
    return prepare(model.removesuffix(RANDOM), loading, fresh_log(model))


def exporter(model: str) -> Callable[[Target], AnyBundle]:
    """For photo search and single networks alike. The model is loaded once."""
    if not has_two_towers(model):
        return partial(cached_export, named_network(model))
    return lambda target: cached_bundle(on_runtime(snapshot_for(model), target.attempts()))


def cached_export(network: Prepared, target: Target) -> NetworkBundle:
    """Known by the weights, and by torch's outputs, which show a change to the model's code."""
    results = network.run(network.probes[:1])[0].values()
    outputs = [hashlib.sha256(values.tobytes()).hexdigest() for values in results]
    recipe = network.preprocessing and network.preprocessing.hashed()
    tools = converter_versions(target.attempts()[0])
    key = [tools, network.model.hashed(), repr(network.inputs), recipe, outputs, repr(target)]
    folder = cache_folder() / "exports" / short_digest(key)
    with one_maker(folder):
        with suppress(InputError):
            return NetworkBundle.open(folder)
        plain = _plain_onnx(network, target)
        return export_network(
            network, target.attempts(), folder, fresh_log(key), plain=plain
        ).bundle


def _plain_onnx(network: Prepared, target: Target) -> Path | None:
    """Tracing is most of an export, and all the targets that go through ONNX can share it."""
    plain, wanted = Target("onnx"), target.attempts()[0]
    if target != plain and wanted.opset == plain.attempts()[0].opset and not wanted.dynamic:
        with suppress(CheckError):  # the target may yet work, or else fails in its own words
            return network_part(cached_export(network, plain)).graph.path
    return None
