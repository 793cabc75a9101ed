"""A user's folder, split into samples to calibrate on and others to hold a budget on."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cookbook.core.bundle import NETWORK, AnyBundle, Bundle
from cookbook.core.digests import file_digest
from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.text import counted
from cookbook.core.user_code import is_function
from cookbook.inputs.arrays import read_npz
from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.photos import warn_left_out
from cookbook.inputs.tokens import Tokenizer
from cookbook.library.sampling import shuffled_photos
from cookbook.library.walk import not_a_folder
from cookbook.quantize import metrics
from cookbook.quantize.metrics import Metric
from cookbook.recipes.class_labels import class_names, class_numbers, labelled_by_folders
from cookbook.runtimes.parts import Part, parts_of
from cookbook.runtimes.runner import Arrays
from cookbook.samples.demo import CALIBRATION_ROWS, demo_captions

METRICS = ("recall", "top-1", "agreement", "cosine")
_FEWEST = 4
_Sample = tuple[Path, Arrays]


@dataclass(frozen=True)
class Split:
    """The samples are by the name of the graph that takes them."""

    calibration: dict[str, list[Arrays]]
    held_out: dict[str, list[Arrays]]
    metric: Metric


def split_data(
    bundle: AnyBundle, folder: Path, answers: Path | None, metric: str | None, most: int
) -> Split:
    """`answers` is a CSV of captions or labels. `most` limits the files that are held out."""
    if not folder.is_dir():
        raise not_a_folder(folder)
    for_search = isinstance(bundle, Bundle)
    first = "image" if for_search else NETWORK
    part, classes = parts_of(bundle)[first], class_names(bundle)
    column = "caption" if for_search else "label"
    if not answers and (folder / f"{column}s.csv").is_file():
        answers = folder / f"{column}s.csv"
    known = (
        read_captions(answers, column=column) if answers else labelled_by_folders(folder, classes)
    )
    name = metric or _default_metric(bundle, known, classes)
    _check_metric(name, for_search=for_search, has_answers=bool(known))
    labels = class_numbers(known, classes, part) if known and name == "top-1" else {}

    tuning, held = _divide(part, folder, known.photos if known else [], most)
    calibration, held_out = ({first: [arrays for _, arrays in side]} for side in (tuning, held))
    files = [file for file, _ in held]
    places = {file: at for at, file in enumerate(files)}
    rows = zip(known.captions, known.answers, strict=True) if known else ()
    asked = [
        (text, places[known.photos[at]])
        for text, at in rows
        if known and known.photos[at] in places
    ]
    if isinstance(bundle, Bundle):
        tokenizer = Tokenizer(bundle.vocabulary, bundle.snapshot.tokenizer)
        demo = demo_captions().captions
        sentences = [text for text, _ in asked] or demo[:-CALIBRATION_ROWS][: len(files)]
        for side, texts in ((calibration, demo[-len(tuning) :]), (held_out, sentences)):
            side["text"] = [{"tokens": tokenizer.encode(text).ids} for text in texts]
    makers: dict[str, Callable[[], Metric]] = {
        "recall": lambda: metrics.recall_at_1([place for _, place in asked]),
        "top-1": lambda: metrics.top_1([labels[file] for file in files]),
        "agreement": lambda: metrics.AGREEMENT,
        "cosine": lambda: metrics.COSINE,
    }
    chosen = makers[name]() if name in makers else metrics.users_metric(name, files)
    return Split(calibration, held_out, chosen)


def _default_metric(bundle: AnyBundle, known: CaptionedPhotos | None, classes: list[str]) -> str:
    if known:
        return "recall" if isinstance(bundle, Bundle) else "top-1"
    return "agreement" if classes else "cosine"


def _check_metric(name: str, *, for_search: bool, has_answers: bool) -> None:
    if name not in METRICS and not is_function(name):
        raise InputError(
            f"There is no metric '{name}'.{did_you_mean(name, METRICS)} "
            f"Choose from {', '.join(METRICS)}, or name file.py:function."
        )
    if name in (("top-1", "agreement") if for_search else ("recall",)):
        kind = "a classifier" if for_search else "photo search"
        raise InputError(f"The metric {name} is for {kind}. Leave --metric out.")
    if name in ("recall", "top-1") and not has_answers:
        raise InputError(f"The metric {name} needs {'--captions' if for_search else '--labels'}.")


def _divide(
    part: Part, folder: Path, answered: list[Path], most: int
) -> tuple[list[_Sample], list[_Sample]]:
    """Files without an answer are spent on calibration first. No content is on both sides."""
    files = sorted(file for file in folder.rglob("*.npz") if not file.name.startswith("."))
    if not files and not part.preprocessing:
        raise InputError(
            f"{folder} has no .npz file, and this model takes no photos. "
            f"Save samples there with numpy.savez, as the arrays {list(part.graph.inputs)}."
        )
    files = _shuffled(files) if files else list(shuffled_photos(folder, 0))
    taken = set(map(file_digest, answered))
    spare = _load(
        part,
        (f for f in files if file_digest(f) not in taken),
        CALIBRATION_ROWS if answered else CALIBRATION_ROWS + most,
    )
    if answered and len(spare) >= _FEWEST:
        return spare, _load(part, _shuffled(answered), most)
    pool = _load(part, _shuffled(answered), CALIBRATION_ROWS + most) if answered else spare
    if len(pool) < _FEWEST:
        raise InputError(
            f"{folder} has {counted(len(pool), 'usable sample')}. Give at least {_FEWEST}, and "
            "better some hundreds: a part calibrates, and the rest measures the loss."
        )
    cut = min(CALIBRATION_ROWS, len(pool) // 4)
    return pool[:cut], pool[cut : cut + most]


def _shuffled(files: list[Path]) -> list[Path]:
    return random.Random(0).sample(sorted(files), len(files))


def _load(part: Part, files: Iterable[Path], most: int) -> list[_Sample]:
    def samples(file: Path) -> list[Arrays]:
        if file.suffix == ".npz":
            return [*read_npz(file, part.probes[0])]
        if not part.preprocessing:
            raise InputError(f"This model takes no photos, such as {file}. List .npz files.")
        try:
            return part.photo_inputs([file])
        except InputError as error:
            warn_left_out(error)
            return []

    return list(islice(((file, arrays) for file in files for arrays in samples(file)), most))
