"""A user's folder or batches, split into samples to calibrate on and others to hold a budget on."""

import os
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from cookbook.backends.graph import Arrays, samples_digest
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.parts import Part
from cookbook.core.errors import InputError, check_choice
from cookbook.core.files import file_digest, to_path
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.core.user_code import is_function
from cookbook.inputs.arrays import read_npz, split_batch, to_array
from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.folders import not_a_folder, shuffled_photos
from cookbook.inputs.photos import photo_pixels, warn_left_out
from cookbook.inputs.sentences import read_sentences
from cookbook.toolchain.demo import CALIBRATION_ROWS, demo_captions
from cookbook.toolchain.evaluation.classes import by_name, class_numbers, labelled_by_folders, plain
from cookbook.toolchain.evaluation.metrics import (
    AGREEMENT,
    COSINE,
    Metric,
    recall_at_1,
    same_boxes,
    top_1,
    users_metric,
)

METRICS = ("recall", "top-1", "agreement", "boxes", "cosine")
CNN_CALIBRATION_ROWS = 128  # a range for each channel takes more than one for each tensor
_FEWEST = 4
_LABEL_KEYS = ("label", "labels", "target", "targets")

Source = Path | Iterable[Any]
UserMetric = str | Callable[..., float] | None


class Example(NamedTuple):
    arrays: Arrays
    file: Path | None = None
    label: object = None


@dataclass(frozen=True)
class Split:
    """The samples are by the name of the graph that takes them."""

    calibration: dict[str, list[Arrays]]
    held_out: dict[str, list[Arrays]]
    metric: Metric


def split_data(
    bundle: Bundle,
    source: Source,
    answers: Path | None,
    metric: UserMetric,
    most: int,
    *,
    has_budget: bool = False,
    rows: int = CALIBRATION_ROWS,
) -> Split:
    """Split a folder or batches. `answers` is a CSV of captions or labels.

    Up to `rows` samples calibrate, and up to `most` are held out.
    """
    part, known = bundle.part(), None
    rows = min(rows, max(CALIBRATION_ROWS, most // 3))  # more would be read and not used
    _check_metric(metric, bundle)
    if bundle.sentence_encoder and (answers or (isinstance(source, Path) and source.is_file())):
        files = [file for file in (source, answers) if isinstance(file, Path) and file.is_file()]
        source, answers = read_sentences(files[-1]) if files else source, None
    if isinstance(source, Path):
        by_folders = metric in (None, "top-1")
        known = _answers_in(source, answers, bundle, by_folders, has_budget or metric == "top-1")
        _check_answers(metric, has_answers=bool(known))
        if known and not bundle.is_for_search and metric in (None, "top-1"):
            for label, at in zip(known.captions, known.answers, strict=True):
                class_numbers(label, bundle, known.photos[at])  # refuses before the photos load
        tuning, held = _divide(part, source, known.photos if known else [], rows, most)
    elif answers:
        raise InputError("A CSV of answers needs a folder.", "Yield labels with the batches.")
    else:
        tuning, held = _cut(
            _read_batches(bundle, source, rows + most), rows, most, "The calibration data"
        )
    first = next(iter(bundle.snapshot.graph_specs()))
    calibration, held_out = ({first: [each.arrays for each in side]} for side in (tuning, held))

    places = {each.file: at for at, each in enumerate(held)}
    if known:
        pairs = zip(known.captions, (known.photos[at] for at in known.answers), strict=True)
        asked = [(text, places[photo]) for text, photo in pairs if photo in places]
    else:
        asked = _batch_answers(bundle, source, held, metric)
    _check_answers(metric, has_answers=bool(asked))
    if bundle.is_for_search:
        demo, tokenizer = demo_captions().captions, bundle.load_tokenizer()
        sentences = [text for text, _ in asked] or demo[:-CALIBRATION_ROWS][: len(held)]
        for side, texts in ((calibration, demo[-len(tuning) :]), (held_out, sentences)):
            side["text"] = [{"tokens": tokenizer.encode(text).ids} for text in texts]
    return Split(calibration, held_out, _metric(bundle, metric, held, asked))


def _metric(
    bundle: Bundle, name: UserMetric, held: list[Example], asked: list[tuple[Any, int]]
) -> Metric:
    """Choose the metric. `asked` has each caption or label, with its held-out sample's index."""
    classifies = bundle.labels or bundle.snapshot.task_kind == "classification"
    if name is None and asked:
        name = "recall" if bundle.is_for_search else "top-1"
    if name == "recall":
        return recall_at_1([place for _, place in asked])
    if name == "top-1":
        classes = [frozenset[int]()] * len(held)
        for label, at in asked:
            classes[at] |= class_numbers(label, bundle, held[at].file or "a batch")
        return top_1(classes)
    if name == "boxes" or (not name and bundle.snapshot.task_kind == "detection"):
        return same_boxes(bundle)
    if name in (None, "agreement", "cosine"):
        return AGREEMENT if name == "agreement" or (not name and classifies) else COSINE
    assert name
    return users_metric(name, [each.file for each in held])


def _check_metric(name: UserMetric, bundle: Bundle) -> None:
    for_search, detects = bundle.is_for_search, bundle.snapshot.task_kind == "detection"
    if (name == "boxes") != detects and name in ("boxes", "top-1", "agreement"):
        kind = "a classifier" if detects else "a detector"
        raise InputError(f"The metric {name} is for {kind}.", "Leave --metric out.")
    if isinstance(name, str) and name not in METRICS and not is_function(name):
        check_choice("metric", name, (*METRICS, "file.py:function"))
    if name in (("top-1", "agreement") if for_search else ("recall",)):
        kind = "a classifier" if for_search else "photo search"
        raise InputError(f"The metric {name} is for {kind}.", "Leave --metric out.")


def _check_answers(name: UserMetric, *, has_answers: bool) -> None:
    if name in ("recall", "top-1") and not has_answers:
        flag = "--captions" if name == "recall" else "--labels"
        raise InputError(f"The metric {name} needs answers.", f"Give {flag}, or labelled batches.")


def _answers_in(
    folder: Path, answers: Path | None, bundle: Bundle, by_folders: bool, insist: bool
) -> CaptionedPhotos | None:
    if not folder.is_dir():
        raise not_a_folder(folder)
    column = "caption" if bundle.is_for_search else "label"
    if not answers and (folder / f"{column}s.csv").is_file():
        answers = folder / f"{column}s.csv"
    if answers:
        return read_captions(answers, column=column)
    return labelled_by_folders(folder, bundle, insist=insist) if by_folders else None


def _read_batches(bundle: Bundle, batches: Iterable[Any], most: int) -> list[Example]:
    """Read no more than is needed, and shuffle that. No content comes twice."""
    if hasattr(batches, "shape") or isinstance(batches, Mapping):
        batches = [batches]
    if not hasattr(batches, "__iter__") and not hasattr(batches, "__getitem__"):
        raise InputError(
            f"A {type(batches).__name__} is no calibration data.",
            "Pass a folder, or an iterable of inputs or of (inputs, labels) batches.",
        )
    examples = (example for batch in batches for example in _unbatched(bundle, batch))
    read = list(islice(examples, most + 1))
    if len(read) > most:
        labels = [str(example.label) for example in read]
        if read.pop().label is not None and len(list(groupby(labels))) == len(set(labels)):
            warn(
                f"Only the first {len(read)} samples are read, and they are sorted by class, so "
                "some classes may be missing. Shuffle the loader, or raise samples."
            )
    unique = {samples_digest([each.arrays]): each for each in read}
    return random.Random(0).sample(list(unique.values()), len(unique))


def _sentences(batch: Any) -> list[tuple[str, object]]:
    """Return a batch's sentences with their labels, or nothing if it holds none."""
    match batch:
        case str():
            return [(batch, None)]
        case (str() as text, label):
            return [(text, label.item() if hasattr(label, "item") else label)]
        case ([str(), *_] as texts, labels):
            names = to_array(labels).tolist() if hasattr(labels, "shape") else labels
            return list(zip(texts, names, strict=True))
        case [str(), *_]:
            return [(text, None) for text in batch]
    return []


def _unbatched(bundle: Bundle, batch: Any) -> list[Example]:
    """Take inputs or `(inputs, labels)`: a photo, a sentence, an array, a tuple or a dict."""
    if (encoder := bundle.sentence_encoder) and (sentences := _sentences(batch)):
        return [Example(encoder.encode(text), None, label) for text, label in sentences]
    part = bundle.part()
    names, labels = list(part.graph.inputs), None
    if isinstance(batch, tuple | list):
        is_pair = len(batch) == 2 and isinstance(batch[0], tuple | list | Mapping)
        if is_pair or len(batch) == len(names) + 1:
            batch, labels = batch[0] if is_pair else batch[:-1], batch[-1]
    if isinstance(batch, Mapping):
        labels = next((batch[key] for key in _LABEL_KEYS if key in batch), labels)
        given = [batch[name] for name in names if name in batch]
    else:
        given = list(batch) if isinstance(batch, tuple | list) else [batch]
    if len(given) != len(names):
        raise InputError(
            f"A calibration batch does not hold the inputs {names}.",
            "Yield them in that order or by those names, alone or as (inputs, labels).",
        )
    if isinstance(photo := given[0], str | os.PathLike | Image.Image):
        if not part.preprocessing:
            raise InputError("This model takes no photos.", "Export it with mean and std.")
        arrays = part.pixel_inputs(photo_pixels(photo, part.preprocessing))
        return [Example(arrays, None if isinstance(photo, Image.Image) else to_path(photo), labels)]
    stacks = dict(zip(names, map(to_array, given), strict=True))
    rows = split_batch(stacks, part.probes[0], "a calibration batch")
    if hasattr(labels, "shape"):
        labels = to_array(labels).squeeze().tolist()
    if not (isinstance(labels, tuple | list) and len(labels) == len(rows)):
        labels = [labels] * len(rows) if len(rows) == 1 or labels is None else [...] * len(rows)
    return [Example(row, None, label) for row, label in zip(rows, labels, strict=True)]


def _batch_answers(
    bundle: Bundle, source: object, held: list[Example], metric: UserMetric
) -> list[tuple[Any, int]]:
    labels = [example.label for example in held]
    if all(label is None for label in labels) or metric not in (None, "top-1", "recall"):
        return []
    kinds = (str,) if bundle.is_for_search else (str, Integral)
    first_output = next(iter(bundle.part().expected[0].values()))
    is_one_row = first_output.size == max(first_output.shape, default=0) > 1
    if not (is_one_row and all(isinstance(label, kinds) for label in labels)):
        warn(
            "The labels are not one class for each sample, so they are not used. "
            "The loss is measured against the float model's outputs."
        )
        return []
    # An ImageFolder numbers its own folders, which need not be the model's order, or all of it.
    dataset = getattr(source, "dataset", source)
    classes = getattr(getattr(dataset, "dataset", dataset), "classes", ())  # also under a Subset
    known = by_name(tuple(bundle.labels))
    if len(classes) and all(plain(str(name)) in known for name in classes):
        by_number = dict(enumerate(classes))
        labels = [by_number.get(label, label) for label in labels]  # type: ignore[call-overload]
    return [(label, at) for at, label in enumerate(labels)]


def _divide(
    part: Part, folder: Path, answered: list[Path], rows: int, most: int
) -> tuple[list[Example], list[Example]]:
    """Split a folder. Files without an answer calibrate first, and no content is on both sides."""
    files = sorted(file for file in folder.rglob("*.npz") if not file.name.startswith("."))
    if not files and not part.preprocessing:
        raise InputError(
            f"{folder} has no .npz file, and this model takes no photos.",
            f"Save samples there with numpy.savez, as the arrays {list(part.graph.inputs)}.",
        )
    files = _shuffled(files) if files else list(shuffled_photos(folder, 0))
    taken = set(map(file_digest, answered))
    unanswered = (file for file in files if file_digest(file) not in taken)
    spare = _load(part, unanswered, rows if answered else rows + most)
    if answered and len(spare) >= _FEWEST:
        return spare, _load(part, _shuffled(answered), most)
    pool = _load(part, _shuffled(answered), rows + most) if answered else spare
    return _cut(pool, rows, most, folder)


def _cut(
    pool: list[Example], rows: int, most: int, origin: object
) -> tuple[list[Example], list[Example]]:
    if len(pool) < _FEWEST:
        raise InputError(
            f"{origin} has {counted(len(pool), 'usable sample')}.",
            f"Give at least {_FEWEST}, and better some hundreds: a part calibrates, and the rest "
            "measures the loss.",
        )
    cut = min(rows, len(pool) // 4)
    return pool[:cut], pool[cut : cut + most]


def _shuffled(files: list[Path]) -> list[Path]:
    return random.Random(0).sample(sorted(files), len(files))


def _load(part: Part, files: Iterable[Path], most: int) -> list[Example]:
    def samples(file: Path) -> list[Arrays]:
        if file.suffix == ".npz":
            return [*read_npz(file, part.probes[0])]
        if not part.preprocessing:
            raise InputError(f"This model takes no photos, such as {file}.", "List .npz files.")
        try:
            return part.photo_inputs([file])
        except InputError as error:
            warn_left_out(error)
            return []

    return list(islice((Example(arrays, file) for file in files for arrays in samples(file)), most))
