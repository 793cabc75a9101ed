"""Our int8 of three CNNs beside float32 and beside the stock quantizers: top-1 and time."""

import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays, Graph
from cookbook.bench.harness import Request, Row, compare
from cookbook.bench.stock_quantizers import STOCK
from cookbook.bundle.bundle import Bundle
from cookbook.core.errors import InputError
from cookbook.core.processes import parallel_map, usable_cores
from cookbook.core.progress import announce
from cookbook.core.statistics import mean_with_interval
from cookbook.core.timing import time_in_turns
from cookbook.inputs.captions import read_captions
from cookbook.toolchain.demo import CALIBRATION_ROWS, demo_folder, demo_labels
from cookbook.toolchain.evaluation.classes import class_numbers
from cookbook.toolchain.micro import MicroOptions, export_micro
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.quantization.data import CNN_CALIBRATION_ROWS
from cookbook.toolchain.quantization.schemes import QuantOptions, calibrate
from cookbook.toolchain.quantization.search import QuantizationSession, calibrated_scheme
from cookbook.toolchain.targets import Target

if TYPE_CHECKING:
    from cookbook.toolchain.models.exportable import ExportableModel

_MODELS = {
    "MobileNetV3-Small": "timm:mobilenetv3_small_100.lamb_in1k",
    "MobileNetV3-Large": "timm:mobilenetv3_large_100.ra_in1k",
    "ResNet-18": "timm:resnet18.a1_in1k",  # needs no repair, and must not lose by one
}
_FLOAT, _UNREPAIRED = "float32", "ours, unrepaired"
_FEWEST = 8


@dataclass(frozen=True)
class _Trial:
    """One float bundle, with the photos that calibrate and the others that report."""

    source: Bundle
    tuning: list[Path]
    samples: list[Arrays]
    answers: list[frozenset[int]]

    def right(self, graph: Graph) -> NDArray[np.float64]:
        outputs = parallel_map(graph.open(1, usable_cores()).run, self.samples)
        classes = (int(next(iter(row.values())).argmax()) for row in outputs)
        return np.array([a in b for a, b in zip(classes, self.answers, strict=True)], float)

    def rows(self, case: str, ours: Graph, peers: dict[str, Graph], seconds: float) -> list[Row]:
        graphs = {"ours": ours, _FLOAT: self.source.part().graph, **peers}
        right = {name: self.right(graph) for name, graph in graphs.items()}
        runs = {name: graph.open(1).run for name, graph in graphs.items()}
        times = time_in_turns(runs, self.samples[:5], 9)

        def scores(side: str, name: str) -> Row:
            drop = mean_with_interval(right[_FLOAT] - right[name], range(len(self.samples)))
            return {
                f"{side}_top_1": round(100 * float(right[name].mean()), 2),
                f"{side}_drop": drop.value,
                f"{side}_drop_interval": [drop.low, drop.high],
            }

        case = f"{case}: {len(self.tuning)} photos calibrate, {len(self.samples)} report"
        own = scores("ours", "ours") | {"ours_seconds": round(seconds)}
        return [
            compare(case, name, times["ours"], times[name]) | own | scores("peer", name)
            for name in list(graphs)[1:]
        ]


def run(request: Request) -> Iterator[Row]:
    """Every layer is int8, and all tools calibrate on the same photos. Times are of one thread."""
    from cookbook.toolchain.networks import cached_export

    tuning, labelled = _photos(request)
    for name, model in list(_MODELS.items())[: 1 if request.small else None]:
        network = resolve_model(model).network()
        samples, is_mobile = network.photo_inputs(list(labelled)), "Mobile" in name
        for target in STOCK:
            announce(f"{name} on {target}")
            source = cached_export(network, Target(target))
            answers = [class_numbers(label, source, photo) for photo, label in labelled.items()]
            trial = _Trial(source, tuning, samples, answers)
            with tempfile.TemporaryDirectory() as scratch:
                yield from _beside_stock(name, target, trial, Path(scratch), is_mobile)
                if target == "tflite" and is_mobile and find_spec("tflite_micro"):
                    yield from _in_micro(name, network, trial, Path(scratch))


def _beside_stock(name: str, target: str, trial: _Trial, scratch: Path, stock: bool) -> list[Row]:
    def folder(of: str) -> Path:
        return Path(tempfile.mkdtemp(of, dir=scratch))

    part, start = trial.source.part(), time.perf_counter()
    session, tuning = QuantizationSession(part.graph), part.photo_inputs(trial.tuning)
    plan = calibrated_scheme(session, QuantOptions(), tuning)
    ours, seconds = session.write(plan, folder("ours")), time.perf_counter() - start
    ranges = calibrate(session.quantizer.observe, tuning[:CALIBRATION_ROWS], "minmax")
    plain = plan.changed(repair=None, calibration="minmax", ranges=ranges)
    peers = {_UNREPAIRED: session.write(plain, folder("plain"))}
    for tool, write in STOCK[target].items() if stock else ():
        for setting, file in write(part, trial.tuning, folder(tool)):
            peers[f"{tool}: {setting}"] = replace(ours, path=file)
    return trial.rows(f"{name} on {target}", ours, peers, seconds)


def _in_micro(name: str, network: "ExportableModel", trial: _Trial, scratch: Path) -> list[Row]:
    (folder := scratch / "photos").mkdir()
    for at, photo in enumerate(trial.tuning):
        shutil.copyfile(photo, folder / f"{at}{photo.suffix}")
    start = time.perf_counter()
    made = export_micro(network, scratch / "firmware", folder, MicroOptions())
    return trial.rows(f"{name} on micro", made.bundle.part().graph, {}, time.perf_counter() - start)


def _photos(request: Request) -> tuple[list[Path], dict[Path, str]]:
    """Return those that calibrate, and the labels of those that report.

    A third of a folder is kept from the report. The repair's constants were tuned on that third.
    """
    if request.photos:
        if not (file := request.photos / "labels.csv").is_file():
            raise InputError(f"{file} is missing.", "List each photo's ImageNet class: file,label")
        known = read_captions(file, column="label")
        rows = [
            (known.photos[at], text) for at, text in zip(known.answers, known.captions, strict=True)
        ]
        random.Random(0).shuffle(rows)
        tuning, labelled = [photo for photo, _ in rows[: len(rows) // 3]], rows[len(rows) // 3 :]
    else:
        labelled = list(demo_labels().items())
        tuning = sorted(set(demo_folder().glob("*.jpg")) - set(dict(labelled)))
    if len(tuning) < _FEWEST:
        raise InputError(f"{request.photos} has too few labels.", f"Give {3 * _FEWEST} or more.")
    if request.small:
        return tuning[:_FEWEST], dict(labelled[:_FEWEST])
    return tuning[:CNN_CALIBRATION_ROWS], dict(labelled)
