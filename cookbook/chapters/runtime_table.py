"""A model on every runtime: its cosine to torch on real inputs, or what prevents that."""

from collections.abc import Callable, Sequence

from cookbook.core.errors import CheckError
from cookbook.core.graph_files import TARGETS
from cookbook.core.isolation import isolated
from cookbook.core.snapshot import SIDES, Side, Snapshot
from cookbook.inspection.diagnosis import run_graph
from cookbook.measure.agreement import measure_agreement
from cookbook.models.torch_runner import TorchRunner
from cookbook.models.two_towers import load_tower
from cookbook.recipes.cached_exports import cached_export, has_two_towers, named_network
from cookbook.recipes.retargeting import tower_on_runtime
from cookbook.recipes.snapshots import snapshot_for
from cookbook.recipes.targets import Target
from cookbook.recipes.towers import Towers
from cookbook.runtimes.graphs import Graph, network_graph, tower_graph, tower_inputs
from cookbook.runtimes.runner import Arrays
from cookbook.samples.demo import check_sample

Cells = dict[str, float | str]


def parity_rows(
    model: str, size: int, photos: str = "", **picture: Sequence[float]
) -> dict[str, Cells]:
    """One row for a network, and two for photo search. A cell is the worst cosine of the sample."""
    if has_two_towers(model):
        snapshot = snapshot_for(model)
        return {f"{model}, {side}": _tower_row(snapshot, side, size, photos) for side in SIDES}
    network = named_network(model, **picture)
    samples = network.sample(size, photos)

    def graph_for(target: Target) -> Graph:
        bundle = cached_export(network, target)
        return network_graph(bundle.snapshot, bundle.folder)

    return {model: _row(graph_for, samples, network.run(samples))}


def _tower_row(snapshot: Snapshot, side: Side, size: int, photos: str) -> Cells:
    towers, specs = Towers(snapshot), tower_inputs(snapshot, side)
    tensors = towers.tensors(side, check_sample(size, snapshot.preprocessing, photos))
    samples = [dict.fromkeys(specs, tensor) for tensor in tensors]
    expected = list(
        map(TorchRunner(load_tower(towers.checkpoint, side, towers.snapshot), specs).run, samples)
    )

    def graph_for(target: Target) -> Graph:
        moved = tower_on_runtime(snapshot, side, target.attempts())
        return tower_graph(moved, side, Towers(moved).graph(side).parent)

    return _row(graph_for, samples, expected)


def _row(
    graph_for: Callable[[Target], Graph], samples: Sequence[Arrays], expected: Sequence[Arrays]
) -> Cells:
    cells: Cells = {}
    for name, runtime in TARGETS.items():
        try:
            found = isolated(run_graph, graph_for(Target(name)), list(samples))
            cells[runtime] = round(measure_agreement(expected, found).cosine_min, 6)
        except CheckError as error:
            cells[runtime] = str(error).partition("failed: ")[2].partition(". The log")[0]
    return cells
