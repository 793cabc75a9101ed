"""Samples to quantize on and others to report on, and one network in int8 on several runtimes."""

import csv
import tempfile
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import NETWORK
from cookbook.core.errors import CheckError, InputError
from cookbook.core.files import MANIFEST, files_digest
from cookbook.core.progress import warn
from cookbook.core.statistics import Estimate, mean_with_interval
from cookbook.lab.datasets import sample_captions
from cookbook.lab.measures import cosines, share, timings
from cookbook.lab.models import Model, Sample, run
from cookbook.toolchain.demo import demo_folder, demo_labels
from cookbook.toolchain.evaluation.metrics import COSINE
from cookbook.toolchain.models.exportable import like
from cookbook.toolchain.quantization.data import Split, split_data
from cookbook.toolchain.quantization.quantize import quantize

_TUNING, _FEWEST = 128, 4


class Samples:
    """Inputs for a float bundle: some to tune on, and up to `size` others to report on.

    They are the demo photos, or a folder of `photos` or `.npz` files. A network that takes no
    photos otherwise gets noise, with a warning. A text tower gets the sentences of the CSV
    `captions`, or the demo's.

    Attributes:
        tuning: A list of tuples of arrays, for `calibration`.
        tuning_text: For two towers, such a list of demo sentences that are never reported on.
        held_out: Such a list for each graph: `model`, or `image` and `text`.
        metric: `top-1` where the photos have labels, and otherwise `agreement` or `cosine`.
        digest: A digest of the first files of their folder.
    """

    def __init__(self, bundle: Bundle, size: int, photos: str = "", captions: str = "") -> None:
        self._bundle, self._graph = bundle, next(iter(bundle.snapshot.graph_specs()))
        if not photos and _knows_the_demo_labels(bundle):
            self._split, self._reported = _labelled_split(bundle, size), slice(None)
            spare = [p for p in sorted(demo_folder().glob("*.jpg")) if p not in demo_labels()]
            tuning = bundle.part().photo_inputs(spare[: min(_TUNING, 2 * size)])
        else:
            self._split, self._reported = _any_split(bundle, 2 * size, photos), slice(1, None, 2)
            tuning = [*self._split.calibration[self._graph], *self._all[::2]]
        if len(tuning) < _FEWEST:
            warn("There are so few samples that those which tune also report.")
            tuning += self._all[self._reported]
        self.tuning, self.metric = _tuples(tuning), self._split.metric.name
        self.held_out = {self._graph: _tuples(self._all[self._reported])}
        self.tuning_text = _tuples(self._split.calibration.get("text", []))
        folder = Path(photos).expanduser() if photos else demo_folder()
        files = sorted(
            file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST
        )
        self.digest = files_digest(files[:size])
        if bundle.is_for_search:
            tokenizer, sentences = bundle.load_tokenizer(), sample_captions(size, captions)
            self.held_out["text"] = [(tokenizer.encode(text).ids,) for text in sentences]

    def score(self, outputs: NDArray[Any]) -> Estimate:
        """Return the metric in points, given what `run` returns for a network's `held_out`."""
        reference = self._reference
        rows = list(reference)
        rows[self._reported] = [{"": row} for row in outputs]
        items = self._split.metric.items({NETWORK: rows}, {NETWORK: reference})[self._reported]
        if self.metric == COSINE.name:
            return mean_with_interval(items, range(len(items)))
        return share(items)

    @cached_property
    def _reference(self) -> list[Arrays]:
        return [{"": row} for row in run(self._bundle, _tuples(self._all))]

    @property
    def _all(self) -> list[Arrays]:
        return self._split.held_out[self._graph]


def int8_on_runtimes(
    source: Model, runtimes: Sequence[str], data: Samples, max_drop: float | None = None
) -> dict[str, dict[str, object]]:
    """Return a table of a network in float32 and in int8 on each runtime: score, size and time.

    `max_drop`, in points of cosine, adds a row within that budget on ONNX Runtime. A runtime that
    cannot take the network is left out, with a warning.
    """
    bundles, samples = {}, data.held_out[NETWORK]
    jobs = [(runtime, "int8", None) for runtime in runtimes]
    budgeted = [] if max_drop is None else [("onnx", "to the budget", max_drop)]
    with tempfile.TemporaryDirectory() as scratch:
        for runtime, name, budget in (*jobs, *budgeted):
            try:
                bundles[f"{runtime}, float32"] = exported = source.export(runtime)
                bundles[f"{runtime}, {name}"] = quantize(
                    exported,
                    calibration=data.tuning,
                    max_drop=budget,
                    metric="cosine",
                    out=Path(scratch, f"{runtime} {name}"),
                )
            except (CheckError, InputError) as error:
                warn(f"Leaving out '{runtime}, {name}'. {error}")
        times = timings({name: partial(each.run, *samples[0]) for name, each in bundles.items()})
        outputs = {name: run(each, samples) for name, each in bundles.items()}
        sizes = {name: each.size_mb() for name, each in bundles.items()}
    expected = run(source, samples)
    return {
        name: {
            data.metric: data.score(found),
            "1 - cosine": float(f"{max(1 - cosines(found, expected).mean(), 0):.2g}"),
            "file MB": round(sizes[name], 1),
            "ms": round(median(times[name]), 1),
        }
        for name, found in outputs.items()
    }


def _tuples(rows: Sequence[Arrays]) -> list[Sample]:
    return [tuple(row.values()) for row in rows]


def _knows_the_demo_labels(bundle: Bundle) -> bool:
    names = {name for line in bundle.labels for name in line.split(", ")}
    return bool(bundle.part().preprocessing) and names >= set(demo_labels().values())


def _labelled_split(bundle: Bundle, size: int) -> Split:
    with tempfile.TemporaryDirectory() as scratch:
        with (labels := Path(scratch, "labels.csv")).open("w", encoding="utf-8") as stream:
            csv.writer(stream).writerows([("file", "label"), *demo_labels().items()])
        return split_data(bundle, demo_folder(), labels, None, size)


def _any_split(bundle: Bundle, size: int, photos: str) -> Split:
    if photos or bundle.part().preprocessing:
        folder = Path(photos).expanduser() if photos else demo_folder()
        return split_data(bundle, folder, None, None, size)
    warn(
        "This model brings no preprocessing, so its inputs are made up: noise like its examples. "
        "That shows size and speed, and little of accuracy. Set mean and std, or set photos to a "
        "folder of .npz inputs."
    )
    random, example = np.random.default_rng(0), bundle.part().probes[0]
    tuning, held_out = ([like(example, random) for _ in range(n)] for n in (2 * _FEWEST, size))
    return Split({NETWORK: tuning}, {NETWORK: held_out}, COSINE)
