"""From a snapshot to a bundle."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from cookbook.core.bundle import (
    GAZETTEER,
    PROBES,
    TOKENIZER,
    Bundle,
    check_replaceable,
    tower_files,
    writing_bundle,
)
from cookbook.core.cache import bundle_cache_path, one_maker
from cookbook.core.errors import InputError
from cookbook.core.snapshot import SIDES, Snapshot
from cookbook.core.versions import with_versions
from cookbook.recipes.gazetteer import gazetteer_file
from cookbook.recipes.planning import resolve_plans
from cookbook.recipes.towers import Towers
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.runtimes.probes import write_probes


def build_bundle(snapshot: Snapshot, out: Path) -> Bundle:
    check_replaceable(out)
    snapshot = with_versions(resolve_plans(snapshot))
    towers = Towers(snapshot)
    vocabulary = towers.checkpoint.vocabulary
    with ThreadPoolExecutor(1) as beside:
        gazetteer = beside.submit(gazetteer_file)
        graphs = {side: towers.graph(side) for side in SIDES}
    with writing_bundle(out, snapshot) as draft:
        (draft / TOKENIZER).write_bytes(vocabulary)
        shutil.copyfile(gazetteer.result(), draft / GAZETTEER)
        for side, graph in graphs.items():
            for name in tower_files(snapshot, side):
                shutil.copyfile(graph.with_name(name), draft / name)
        write_probes(
            draft / PROBES,
            snapshot.preprocessing,
            ImageEncoder(towers.runner("image"), snapshot),
            TextEncoder(towers.runner("text"), snapshot, vocabulary),
        )
    return Bundle.open(out)


def cached_bundle(snapshot: Snapshot) -> Bundle:
    """The snapshot's bundle, built on first use."""
    folder = bundle_cache_path(snapshot)
    with one_maker(folder):
        with suppress(InputError):
            return Bundle.open(folder)
        return build_bundle(snapshot, folder)
