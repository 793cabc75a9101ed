"""From one loaded network to a bundle for one runtime."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cookbook.backends.config import PLAIN_ONNX, RuntimeConfig
from cookbook.backends.graph import samples_digest
from cookbook.backends.onnxruntime.graphs import LIMIT_GB, too_large_for_onnx
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.cache import BUNDLE_SOURCES, exporter_key
from cookbook.bundle.parts import write_network_probes
from cookbook.bundle.snapshot import FORMAT, RECORDS, NetworkSnapshot
from cookbook.bundle.writing import check_replaceable, write_labels, writing_bundle
from cookbook.core.cache import cache_path, cached, fresh_log, source_digest
from cookbook.core.errors import CheckError
from cookbook.core.progress import announce
from cookbook.toolchain.convert import convert
from cookbook.toolchain.models.exportable import ExportableModel
from cookbook.toolchain.models.resolve import MODULE_PREFIX, RANDOM
from cookbook.toolchain.targets import ExportReport, Target, first_that_works

_CHECK_PHOTOS = 4


def export_network(
    network: ExportableModel,
    attempts: Sequence[RuntimeConfig],
    out: Path,
    log: Path,
    *,
    threads: int = 1,
    photos: str = "",
    plain: Path | None = None,
) -> Bundle:
    """Write the first of the attempts that agrees with torch. See `convert` for `plain`."""
    check_replaceable(out)
    if sum(value.nbytes for value in network.module.parameters()) > LIMIT_GB * 1e9:
        attempts = [settings for settings in attempts if not settings.opset]
        if not attempts:
            raise too_large_for_onnx(network.model.source)
    samples = list(network.probes)
    samples += network.sample(_CHECK_PHOTOS, photos) if network.preprocessing else []

    def attempt(settings: RuntimeConfig) -> Bundle:
        snapshot = network_snapshot(network, settings, threads)
        with writing_bundle(out, snapshot) as draft:
            graph = snapshot.graph_in(draft)
            announce(f"Exporting {snapshot.name} to {graph.label}")
            agreement = convert(network.module, samples, graph, log, plain)
            write_extras(network, draft)
        bundle = Bundle.open(out)
        bundle.report = ExportReport(bundle, agreement, len(samples), log)
        return bundle

    return first_that_works(attempt, attempts)


def cached_export(network: ExportableModel, target: Target) -> Bundle:
    """Return the export that notebooks, benchmarks and tests share.

    Its key has torch's outputs too, which show a change to the model's code.
    """
    outputs = samples_digest(network.run(network.probes[:1]))
    attempts = target.attempts()
    settings = [network_snapshot(network, each).hashed(without=RECORDS) for each in attempts]
    code = source_digest(*BUNDLE_SOURCES)
    key = [exporter_key(attempts[0]), code, settings, network.labels, outputs]

    def make(folder: Path) -> None:
        plain = _plain_onnx(network, target)
        export_network(network, attempts, folder, fresh_log(key), plain=plain)

    return cached(cache_path("exports", key), make, Bundle.open)


def network_snapshot(
    network: ExportableModel, settings: RuntimeConfig, threads: int = 1
) -> NetworkSnapshot:
    name = Path(network.model.source.removeprefix(MODULE_PREFIX)).name
    snapshot = NetworkSnapshot(
        format=FORMAT,
        name=name if network.model.random_seed is None else name + RANDOM,
        model=network.model,
        inputs=network.inputs,
        outputs=network.outputs,
        preprocessing=network.preprocessing,
        video=network.video,
        text=network.text,
        task=network.task,
        graph=settings,
        threads=threads,
    )
    return snapshot.with_versions()


def write_extras(network: ExportableModel, draft: Path) -> None:
    """Write what a bundle holds besides its graph: the probes, the labels and the task's files."""
    write_network_probes(draft, network.probes, network.run(network.probes))
    write_labels(draft, network.labels)
    for name, content in network.files.items():
        (draft / name).write_bytes(content)


def _plain_onnx(network: ExportableModel, target: Target) -> Path | None:
    """Return the plain ONNX export, whose trace all the targets that go through ONNX can share."""
    plain, wanted = Target("onnx"), target.attempts()[0]
    if target != plain and wanted.opset == PLAIN_ONNX.opset and not wanted.dynamic:
        with suppress(CheckError):  # the target may yet work, or else fails in its own words
            return cached_export(network, plain).part().graph.path
    return None
