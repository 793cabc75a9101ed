"""A classifier's top-1 accuracy on labelled photos or sentences."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.bundle.bundle import Bundle
from cookbook.core.display import Blocks, Report
from cookbook.core.errors import InputError, not_found
from cookbook.core.files import files_digest, short_digest
from cookbook.core.progress import track
from cookbook.core.statistics import Estimate, proportion
from cookbook.inputs.captions import read_captions
from cookbook.inputs.sentences import read_sentences
from cookbook.toolchain.evaluation.classes import class_numbers, labelled_by_folders


@dataclass(frozen=True)
class Accuracy(Report):
    """A classifier's accuracy.

    Attributes:
        ok: It is at least `at_least`, or that was not given.
        samples: How many photos or sentences were classified.
        top_1: The `value`, `low` and `high` of the share that was right, in percent.
    """

    identities: dict[str, str]
    samples: int
    top_1: Estimate
    data: dict[str, str]
    at_least: float | None = None

    @property
    def ok(self) -> bool:
        return self.top_1.value >= (self.at_least or 0)

    def results(self) -> dict[str, Any]:
        return {"samples": self.samples, "top_1": asdict(self.top_1)}

    def as_json(self) -> dict[str, Any]:
        return self.identities | self.results() | {"ok": self.ok}

    def blocks(self) -> Blocks:
        yield f"Top-1 of {self.samples:,} samples, in % with its 95% interval: {self.top_1}"
        if not self.ok:
            yield f"That is below {self.at_least:g}."


def measure_accuracy(bundle: Bundle, labels: Path, at_least: float | None) -> Accuracy:
    """Classify each input once. An input with several labels is right under any of them."""
    if not bundle.is_classifier:
        fixes = {
            "detection": "To compare its boxes: cookbook compare A B --photos DIR",
            "embedding": "See 'cookbook calibrate', or for photo search give --captions.",
        }
        fix = fixes.get(bundle.snapshot.task_kind or "", "Export one with a batch of 1.")
        raise InputError(f"{bundle.folder} is no classifier, so it has no top-1.", fix)
    wanted: dict[Any, frozenset[int]] = {}
    for given, label in _labelled(bundle, labels):
        wanted[given] = wanted.get(given, frozenset()) | class_numbers(label, bundle, given)

    def is_right(given: Any) -> bool:
        scores = next(iter(bundle.run(bundle.inputs_for(given)[0]).values()))
        return not np.isnan(scores).any() and int(scores.argmax()) in wanted[given]

    right = np.array([is_right(given) for given in track(wanted, "Classifying", len(wanted))])
    inputs = short_digest(list(wanted)) if bundle.sentence_encoder else files_digest(wanted)
    data = {"inputs": inputs, "labels": short_digest([sorted(each) for each in wanted.values()])}
    top_1 = proportion(right, range(len(right)))
    return Accuracy(bundle.snapshot.identities(), len(right), top_1, data, at_least)


def _labelled(bundle: Bundle, labels: Path) -> list[tuple[Any, str]]:
    if not labels.exists():
        raise not_found("file or folder", labels)
    if bundle.sentence_encoder:
        rows = [(text, label) for text, label in read_sentences(labels) if label]
        if not rows:
            raise InputError(f"{labels} has no labels.", "Give a .csv of text,label.")
        return rows
    table = labels / "labels.csv" if labels.is_dir() else labels
    if table.is_file():
        known = read_captions(table, column="label")
    elif not (found := labelled_by_folders(labels, bundle, insist=True)):
        fix = "Give each class a folder of its name, or list the photos in a CSV of file,label."
        raise InputError(f"The photos in {labels} have no labels.", fix)
    else:
        known = found
    return [
        (known.photos[at], name) for name, at in zip(known.captions, known.answers, strict=True)
    ]
