"""`build`: from a snapshot to a bundle."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cookbook.backends import RUNTIMES
from cookbook.bundle.bundle import GAZETTEER, Bundle
from cookbook.bundle.cache import cached_bundle_at, gazetteer_key
from cookbook.bundle.graph_files import bundle_of_file, graph_runtime
from cookbook.bundle.parts import write_search_probes
from cookbook.bundle.snapshot import (
    NETWORK,
    SIDES,
    FaceSnapshot,
    NetworkSnapshot,
    SearchSnapshot,
    Snapshot,
    for_faces,
)
from cookbook.bundle.writing import check_replaceable, writing_bundle
from cookbook.core.cache import cached_folder, fresh_log
from cookbook.core.errors import InputError, needs_extra, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.core.processes import isolated
from cookbook.core.progress import announce
from cookbook.inputs.tokens import TOKENIZER
from cookbook.photos.places.compile import compile_gazetteer
from cookbook.resolve import BundleRef, find_snapshot
from cookbook.toolchain.faces import build_faces, with_embedder
from cookbook.toolchain.file_export import export_file
from cookbook.toolchain.micro import rebuild_micro
from cookbook.toolchain.models.resolve import ModelRef, resolve_model
from cookbook.toolchain.quantization.quantize import float_graphs, write_quantized

if TYPE_CHECKING:
    from cookbook.toolchain.towers import Towers


@reporting_os_errors()
def build(snapshot: BundleRef, *, out: PathLike, embedder: BundleRef | None = None) -> Bundle:
    """Build a snapshot into a bundle: load its model, check the digests, export, replay its plan.

    Args:
        snapshot: A file, a bundle, a library, `REV:path` from git, or a shipped name.
        out: The bundle's folder. An older bundle there is replaced, and anything else is refused.
        embedder: For `faces`: the bundle of another network that embeds an aligned face.

    Returns:
        The `Bundle`.

    Example:
        bundle = cookbook.build("photo-search", out="bundle")
    """
    found, folder = find_snapshot(snapshot), to_path(out).resolve()
    check_replaceable(folder)
    if embedder:
        found = with_embedder(for_faces(found, snapshot), embedder)
    if isinstance(found, FaceSnapshot):
        return build_faces(found, folder)
    if isinstance(found, NetworkSnapshot) and graph_runtime(found.model.source):
        return _rebuild_from_file(found, folder)
    with needs_extra("host", "Building a bundle"):
        from cookbook.toolchain.towers import Towers

        if isinstance(found, SearchSnapshot):
            return build_towers(Towers(found), folder)
        is_folder = isinstance(snapshot, str | os.PathLike) and to_path(snapshot).is_dir()
        return _rebuild_network(found, resolve_model(snapshot if is_folder else found), folder)


def cached_bundle(snapshot: Snapshot) -> Bundle:
    """Return the snapshot's bundle as `load` does, but build it in this process."""
    return cached_bundle_at(snapshot, lambda folder: build(snapshot, out=folder))


def build_towers(towers: "Towers", out: Path) -> Bundle:
    from cookbook.toolchain.quantization.planning import resolve_plans

    _ = towers.checkpoint  # its digests are checked even when the graphs are cached
    snapshot = resolve_plans(towers).with_versions()
    with ThreadPoolExecutor(1) as beside:
        gazetteer = beside.submit(gazetteer_file)
        graphs = [towers.of(snapshot).graph(side) for side in SIDES]
    with writing_bundle(out, snapshot) as draft:
        (draft / TOKENIZER).write_bytes(towers.vocabulary)
        shutil.copyfile(gazetteer.result(), draft / GAZETTEER)
        for file in (file for graph in graphs for file in graph.files):
            shutil.copyfile(file, draft / file.name)
        write_search_probes(draft, snapshot)
    return Bundle.open(out)


def gazetteer_file() -> Path:
    def compile_into(folder: Path) -> None:
        announce("Compiling the gazetteer")
        isolated(compile_gazetteer, folder / GAZETTEER)  # pure Python, so not in a thread of ours

    return cached_folder("gazetteer", gazetteer_key(), compile_into) / GAZETTEER


def _rebuild_from_file(snapshot: NetworkSnapshot, out: Path) -> Bundle:
    file, picture = to_path(snapshot.model.source), dict(snapshot.preprocessing or {})
    own = bundle_of_file(file, picture.get("width")).snapshot
    if (found := own.model.weights_digest) != snapshot.model.weights_digest:
        raise InputError(
            f"{file} is no longer the file that the snapshot records.",
            f"If the change is meant, set model.weights_digest to {found}, or export it again.",
        )
    plan = None if own.settings(NETWORK).quantization else snapshot.graph.quantization
    known: dict[str, Any] = {"picture": picture, "task": snapshot.task, "threads": snapshot.threads}
    known["labels"] = (snapshot.task and snapshot.task.labels) or ()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "float32") if plan else out
        settings = snapshot.graph.with_plan(None) if snapshot.graph.quantization else snapshot.graph
        bundle = export_file(file, settings, folder, fresh_log(str(out)), **known)
        if bundle.inputs != snapshot.graph_specs()[NETWORK].inputs:
            raise InputError(f"{file} has free axes.", "Export it again, with the same --size.")
        if not plan:
            return bundle
        return write_quantized(bundle, float_graphs(bundle), {NETWORK: plan}, out, snapshot.results)


def _rebuild_network(snapshot: NetworkSnapshot, model: ModelRef, out: Path) -> Bundle:
    from cookbook.toolchain.networks import export_network

    network, plan = model.network(log := fresh_log(str(out))), snapshot.graph.quantization
    for key in ("weights_digest", "architecture"):
        if (found := getattr(network.model, key)) != getattr(snapshot.model, key):
            raise InputError(
                f"{model.source} is no longer the model that the snapshot records.",
                f"If the change is meant, set model.{key} to {found}, or export it again.",
            )
    if RUNTIMES[snapshot.graph.runtime].microcontroller:
        return rebuild_micro(network, snapshot.graph, out, log)
    if not plan:
        return export_network(network, [snapshot.graph], out, log, threads=snapshot.threads)
    with tempfile.TemporaryDirectory() as scratch:
        attempts, folder = [snapshot.graph.with_plan(None)], Path(scratch, "float32")
        source = export_network(network, attempts, folder, log, threads=snapshot.threads)
        return write_quantized(source, float_graphs(source), {NETWORK: plan}, out, snapshot.results)
