"""From a model to a bundle for one runtime."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.bundle import (
    LABELS,
    NCNN_CONFIG,
    NETWORK,
    PROBES,
    NetworkBundle,
    check_replaceable,
    writing_bundle,
)
from cookbook.core.errors import InputError
from cookbook.core.network_snapshot import NetworkSnapshot
from cookbook.core.progress import announce
from cookbook.core.tower import Tower
from cookbook.core.versions import with_versions
from cookbook.export.converting import convert
from cookbook.export.ncnn_config import ncnn_config
from cookbook.measure.agreement import Agreement
from cookbook.recipes.networks import Loading, Prepared, prepare
from cookbook.recipes.quantized import float_graphs, write_quantized
from cookbook.recipes.targets import first_that_works, fresh_log
from cookbook.runtimes.graphs import network_graph
from cookbook.runtimes.parts import write_network_probes

_CHECK_PHOTOS = 4


@dataclass(frozen=True)
class Exported:
    bundle: NetworkBundle
    agreement: Agreement
    samples: int


def export_network(
    network: Prepared,
    attempts: Sequence[Tower],
    out: Path,
    log: Path,
    *,
    threads: int = 1,
    photos: str = "",
    plain: Path | None = None,
) -> Exported:
    check_replaceable(out)
    return first_that_works(
        lambda tower: _export(network, tower, out, log, threads, photos, plain), attempts
    )


def rebuild_network(snapshot: NetworkSnapshot, out: Path) -> NetworkBundle:
    if snapshot.video:
        raise InputError("A video model's weights come from its clips. Use 'cookbook video train'.")
    check_replaceable(out)
    log = fresh_log(str(out))
    model = snapshot.model
    network = prepare(model.source, Loading.of(snapshot), log)
    for key in ("weights_digest", "architecture"):
        if (found := getattr(network.model, key)) != getattr(model, key):
            raise InputError(
                f"{model.source} is no longer the model that the snapshot records. If the change "
                f"is meant, set model.{key} to {found}, or export it again."
            )
    if snapshot.graph.runtime == "tflite-micro":
        from cookbook.recipes.microcontroller import export_micro

        return export_micro(network, out, log, None, snapshot.graph.quantization).bundle
    if not (plan := snapshot.graph.quantization):
        return export_network(network, [snapshot.graph], out, log, threads=snapshot.threads).bundle
    with tempfile.TemporaryDirectory() as scratch:
        attempts, folder = [snapshot.graph.with_plan(None)], Path(scratch, "float32")
        source = export_network(network, attempts, folder, log, threads=snapshot.threads).bundle
        write_quantized(source, float_graphs(source), {NETWORK: plan}, out, snapshot.results)
    return NetworkBundle.open(out)


def _export(
    network: Prepared,
    settings: Tower,
    out: Path,
    log: Path,
    threads: int,
    photos: str,
    plain: Path | None,
) -> Exported:
    snapshot, samples = network_snapshot(network, settings, threads), list(network.probes)
    samples += network.sample(_CHECK_PHOTOS, photos) if network.preprocessing else []
    with writing_bundle(out, snapshot) as draft:
        graph = network_graph(snapshot, draft)
        announce(f"Exporting {snapshot.name} to {graph.label}")
        agreement = convert(network.module, samples, graph, log, plain)
        write_extras(network, draft)
        if settings.runtime == "ncnn":
            config = ncnn_config(snapshot, graph, has_labels=bool(network.labels))
            (draft / NCNN_CONFIG).write_text(config, encoding="utf-8")
    return Exported(NetworkBundle.open(out), agreement, len(samples))


def network_snapshot(network: Prepared, settings: Tower, threads: int = 1) -> NetworkSnapshot:
    snapshot = NetworkSnapshot(
        format=2,
        name=Path(network.model.source).name
        + " (random)" * (network.model.random_seed is not None),
        model=network.model,
        inputs=network.inputs,
        outputs=network.outputs,
        preprocessing=network.preprocessing,
        video=network.video,
        graph=settings,
        threads=threads,
    )
    return with_versions(snapshot)


def write_extras(network: Prepared, draft: Path) -> None:
    """What a bundle holds besides its graph: the probes, and a classifier's labels."""
    write_network_probes(draft / PROBES, network.probes, network.run(network.probes))
    if network.labels:
        lines = "".join(f"{' '.join(label.split())}\n" for label in network.labels)
        (draft / LABELS).write_text(lines, encoding="utf-8")
