"""A bundle's float graphs, and the bundle that they become under plans."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cookbook.core.bundle import (
    LABELS,
    NCNN_CONFIG,
    NETWORK,
    PROBES,
    AnyBundle,
    Bundle,
    NetworkBundle,
    open_any_bundle,
    writing_bundle,
)
from cookbook.core.errors import InputError
from cookbook.core.snapshot import SIDES, Side
from cookbook.core.snapshot_file import FILE_IN_BUNDLE
from cookbook.core.tower import Quantization, Tower
from cookbook.core.versions import with_versions
from cookbook.export.ncnn_config import ncnn_config
from cookbook.quantize.trials import Trials
from cookbook.recipes.towers import Towers
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.runtimes.graphs import Graph, tower_graph
from cookbook.runtimes.parts import network_part, parts_of, write_network_probes
from cookbook.runtimes.probes import write_probes


def float_graphs(bundle: AnyBundle) -> dict[str, Trials]:
    """Photo search that is int8 already starts again from its checkpoint."""
    if isinstance(bundle, Bundle):
        return {side: Trials(_float_tower(bundle, side)) for side in SIDES}
    _require_float32(bundle, bundle.snapshot.graph)
    return {NETWORK: Trials(network_part(bundle).graph)}


def write_quantized(
    bundle: AnyBundle,
    graphs: Mapping[str, Trials],
    plans: Mapping[str, Quantization],
    out: Path,
    results: dict[str, Any],
) -> AnyBundle:
    """Its probes hold its own outputs, as the float graph's would not match."""
    towers = {
        "graph" if part == NETWORK else f"{part}_tower": graphs[part].graph.settings.with_plan(plan)
        for part, plan in plans.items()
    }
    snapshot = with_versions(
        bundle.snapshot.changed(**towers, results=results, data={}, tolerances={})
    )
    old = {file.name for part in parts_of(bundle).values() for file in part.graph.files}
    with writing_bundle(out, snapshot) as draft:
        for name in set(bundle.digests) - {*old, FILE_IN_BUNDLE, PROBES, NCNN_CONFIG}:
            shutil.copyfile(bundle.folder / name, draft / name)
        written = {part: graphs[part].write(plan, draft) for part, plan in plans.items()}
        if isinstance(bundle, NetworkBundle):
            graph, probes = written[NETWORK], network_part(bundle).probes
            write_network_probes(draft / PROBES, probes, list(map(graph.open(1).run, probes)))
            if graph.settings.runtime == "ncnn":
                config = ncnn_config(
                    bundle.snapshot.changed(**towers), graph, has_labels=LABELS in bundle.digests
                )
                (draft / NCNN_CONFIG).write_text(config, encoding="utf-8")
        else:
            search = bundle.snapshot.changed(**towers)
            image = ImageEncoder(written["image"].open(1), search)
            text = TextEncoder(written["text"].open(1), search, bundle.vocabulary)
            write_probes(draft / PROBES, search.preprocessing, image, text)
    return open_any_bundle(out)


def _float_tower(bundle: Bundle, side: Side) -> Graph:
    snapshot, folder = bundle.snapshot, bundle.folder
    if snapshot.tower(side).quantization:
        snapshot, folder = snapshot.with_plan(side, None), Towers(snapshot).float_graph(side).parent
    _require_float32(bundle, snapshot.tower(side))
    return tower_graph(snapshot, side, folder)


def _require_float32(bundle: AnyBundle, settings: Tower) -> None:
    if settings.precision != "float32":
        raise InputError(
            f"{bundle.folder} is {settings.precision}, and quantizing starts from float32. "
            "Name the bundle that 'cookbook export' writes without --precision."
        )
