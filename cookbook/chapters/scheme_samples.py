"""The samples on which the chapter on quantization compares its schemes."""

import csv
import tempfile
from pathlib import Path

import numpy as np

from cookbook.core.bundle import NETWORK, NetworkBundle
from cookbook.core.progress import warn
from cookbook.inputs.captions import read_captions
from cookbook.quantize.metrics import COSINE, recall_at_1
from cookbook.recipes.budget_data import Split, split_data
from cookbook.recipes.networks import like
from cookbook.recipes.towers import Towers
from cookbook.runtimes.parts import network_part
from cookbook.runtimes.runner import Arrays
from cookbook.samples.demo import (
    Sample,
    calibration_sample,
    check_sample,
    demo_folder,
    demo_labels,
)

_CALIBRATION = 8  # for static ranges. A transformer's tensors are many and large.


def search_split(towers: Towers, size: int, photos: str, captions: str) -> tuple[Sample, Split]:
    """A user's photos have no captions, so they are judged by cosine alone."""
    if captions:
        data = read_captions(Path(captions).expanduser())
        rows = [row for row in zip(data.captions, data.answers, strict=True) if row[1] < size]
        sample = Sample(data.photos[:size], [text for text, _ in rows])
        metric = recall_at_1([answer for _, answer in rows])
    else:
        sample = check_sample(size, towers.snapshot.preprocessing, photos)
        metric = COSINE if photos else recall_at_1(range(len(sample.photos)))

    def inputs(of: Sample) -> dict[str, list[Arrays]]:
        return {
            "image": [{"pixels": tensor} for tensor in towers.tensors("image", of)],
            "text": [{"tokens": tensor} for tensor in towers.tensors("text", of)],
        }

    tuning = calibration_sample(min(size, _CALIBRATION))
    return sample, Split(inputs(tuning), inputs(sample), metric)


def classifier_split(bundle: NetworkBundle, size: int, photos: str, *, labelled: bool) -> Split:
    """The demo's labels are ImageNet's classes, so they suit only a model that knows those."""
    if photos:
        return split_data(bundle, Path(photos).expanduser(), None, None, size)
    if not bundle.snapshot.preprocessing:
        return _made_up_split(bundle, size)
    folder = demo_folder()
    if not labelled:
        return split_data(bundle, folder, None, None, size)
    with tempfile.TemporaryDirectory() as scratch:
        with (labels := Path(scratch, "labels.csv")).open("w", encoding="utf-8") as stream:
            csv.writer(stream).writerows([("file", "label"), *demo_labels().items()])
        return split_data(bundle, folder, labels, None, size)


def _made_up_split(bundle: NetworkBundle, size: int) -> Split:
    warn(
        "This model brings no preprocessing, so its inputs are made up: noise like its examples. "
        "That shows size and speed, and little of accuracy. Set mean and std, or set photos to a "
        "folder of .npz inputs."
    )
    random, example = np.random.default_rng(0), network_part(bundle).probes[0]
    tuning, held_out = ([like(example, random) for _ in range(n)] for n in (_CALIBRATION, size))
    return Split({NETWORK: tuning}, {NETWORK: held_out}, COSINE)
