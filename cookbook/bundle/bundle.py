"""The bundle: the one folder that crosses from the host to a device, and running what it holds."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cookbook.backends import RUNTIMES
from cookbook.backends.graph import Arrays, Runner, Specs
from cookbook.bundle.faces import Face, FaceFinder
from cookbook.bundle.parts import PROBES, Part, read_part
from cookbook.bundle.predictions import (
    LEAST_SCORE,
    Boxes,
    Detection,
    Detections,
    Embedding,
    Prediction,
    Predictions,
    decode_boxes,
    softmax,
)
from cookbook.bundle.snapshot import (
    FaceSnapshot,
    NetworkSnapshot,
    SearchSnapshot,
    Snapshot,
    for_faces,
    for_search,
)
from cookbook.bundle.snapshot_file import FILE_IN_BUNDLE, read_snapshot
from cookbook.core.display import Blocks, Report, Table, abridged
from cookbook.core.errors import (
    CheckError,
    DamagedError,
    InputError,
    check_at_least,
    reporting_os_errors,
    similar_path,
)
from cookbook.core.files import (
    MANIFEST,
    atomic_folder,
    read_manifest,
    short_digest,
    to_path,
    verify_manifest,
)
from cookbook.core.text import read_text
from cookbook.inputs.arrays import to_array
from cookbook.inputs.media import PHOTO_SUFFIXES, load_medium
from cookbook.inputs.photos import open_photo
from cookbook.inputs.sentences import SentenceEncoder
from cookbook.inputs.tokens import TOKENIZER, Tokenizer

GAZETTEER = "places.sqlite"  # a bundle may lack it, and then names no places
LABELS = "labels.txt"
_LABELS_LIMIT_MB = 64
TEXT_TOKENIZER = "tokenizer.json"
ANCHORS = "anchors.npy"
EXTRAS = (TOKENIZER, GAZETTEER, LABELS, TEXT_TOKENIZER, ANCHORS)  # whatever the graph's precision


class Bundle(Report):
    """Named graphs, each with its tensors, its preprocessing and its probes.

    A classifier has one graph. Photo search has two, and so has `faces`. `load`, `export`,
    `quantize` and `build` return a bundle. It can be passed wherever a path is taken, and called
    from many threads. A graph loads at its first use, and must then reproduce its probes.

    Attributes:
        folder: Where its files are. Copy that folder to a device.
        labels: A classifier's class names, or an empty list.
        inputs: Each input's name, with its `shape` and `dtype`.
        outputs: The same for each output.
        report: The `ExportReport` of `export`, the `QuantizationReport` of `quantize`, or None.
    """

    def __init__(self, folder: Path, snapshot: Snapshot, digests: dict[str, str]) -> None:
        self.folder, self.snapshot, self.digests = folder.absolute(), snapshot, digests
        self.report: Any = None
        self.threads = 1
        self._parts: dict[str, Part] = {}
        self._runners: dict[str, Runner] = {}
        self._finder: FaceFinder | None = None

    @classmethod
    def open(cls, folder: Path, *, unused: Collection[str] = ()) -> Self:
        """Check every file but the `unused` against its checksum, and read the snapshot."""
        if not folder.is_dir():
            raise InputError(
                f"There is no bundle at {folder}.",
                f"{similar_path(folder)} Make one with 'cookbook build photo-search --out "
                "FOLDER', or with 'cookbook export'.",
            )
        try:
            digests = verify_manifest(folder, {*unused, *config_files()})
            _require(digests, [FILE_IN_BUNDLE, PROBES])
            snapshot = read_snapshot(folder)
            for name in snapshot.graph_specs():
                _require(digests, (file.name for file in snapshot.graph_in(folder, name).files))
            if isinstance(snapshot, SearchSnapshot):
                _require(digests, [TOKENIZER])
                if digests[TOKENIZER] != snapshot.tokenizer.digest:
                    raise DamagedError(f"{TOKENIZER} is not the tokenizer that its snapshot names")
            elif isinstance(snapshot, NetworkSnapshot):
                if snapshot.text and digests.get(TEXT_TOKENIZER) != snapshot.text.digest:
                    raise DamagedError(f"{TEXT_TOKENIZER} is not the one that its snapshot names")
                if snapshot.task and snapshot.task.decoder == "ssd":
                    _require(digests, [ANCHORS])
        except DamagedError as error:
            raise DamagedError(
                f"The bundle {folder} is damaged: {error}.",
                "Copy it again from its source, "
                "or rebuild it with: cookbook build SNAPSHOT --out FOLDER",
            ) from error
        return cls(folder, snapshot, digests)

    @reporting_os_errors()
    def run(self, /, *arrays: Any, **named: Any) -> dict[str, NDArray[Any]]:
        """Run the model on arrays, with no preprocessing.

        In photo search, `pixels` go to the image tower and `tokens` to the text tower.

        Args:
            arrays: The inputs in their order, or one dict of them. Arrays or torch tensors, with
                the shapes and types of `inputs`.
            named: Inputs by name.

        Returns:
            Each output's name with its array, which later calls leave unchanged.

        Example:
            logits = bundle.run(example)["output"]
        """
        match arrays:
            case (Mapping() as by_name,):
                arrays, named = (), {**by_name, **named}
        values, specs = [to_array(array) for array in arrays], self.snapshot.graph_specs()

        def takes_them(name: str) -> bool:
            first, spec = next(iter(specs[name].inputs.items()))
            if isinstance(self.snapshot, FaceSnapshot):  # both take pixels, at other sizes
                return np.shape(values[0] if values else named.get(first, ())) == spec.shape
            return values[0].ndim == len(spec.shape) if values else first in named

        name = next(filter(takes_them, specs), next(iter(specs)))
        names = list(specs[name].inputs)
        if len(values) > len(names) or named.keys() & names[: len(values)]:
            raise InputError(f"The model takes the inputs {names}.", "Pass each of them once.")
        given = dict(zip(names, values, strict=False))
        return dict(self._runner(name).run(given | {k: to_array(v) for k, v in named.items()}))

    @reporting_os_errors()
    def predict(self, input: Any, k: int = 5, *, min_score: float = LEAST_SCORE) -> Any:
        """Answer for one photo or sentence, as the bundle's task says.

        A classifier's logits go through a softmax, and probabilities are taken as they are.

        Args:
            input: A photo, as a path, a Pillow image or a uint8 `(height, width, 3)` RGB array,
                which gets the bundle's preprocessing. For a text model, a sentence. Photo search
                takes a string as a sentence, unless it names a file. Or an array or a dict of them,
                as for `run`.
            k: How many classes a classifier returns, at most.
            min_score: The least score of a detector's objects.

        Returns:
            A list: of `Prediction` or `Detection`, best first, or of an embedding's numbers.

        Example:
            label, score = bundle.predict("cat.jpg")[0]
        """
        check_at_least(1, k=k)
        check_at_least(0, min_score=min_score)
        if isinstance(self.snapshot, FaceSnapshot):
            faces = sorted(self.faces(input), key=lambda face: -face.score)
            sure = (face for face in faces if face.score >= min_score)
            return Detections(Detection("face", face.score, face.box) for face in sure)
        kind = self.snapshot.task_kind
        if kind not in ("embedding", "detection") and not self.is_classifier:
            raise InputError(
                f"{self.folder} is no classifier: its first output is not one row of class scores.",
                "Call run() for its arrays. A classifier must be exported with a batch of one.",
            )
        arrays, size = self.inputs_for(input)
        outputs = self.run(arrays)
        if any(np.isnan(values).any() for values in outputs.values()):
            raise CheckError("The model gives NaN for this input.", "Check the input's values.")
        found = next(iter(outputs.values())).ravel().astype(np.float64)
        if kind == "embedding":
            return Embedding(found.tolist())
        if kind == "detection":
            corners, scores, classes = self.boxes(outputs, min_score)
            boxes = map(tuple, self._in_the_photo(corners, size).round(1).tolist())
            return Detections(map(Detection, map(self._name, classes), scores.tolist(), boxes))
        recorded = np.stack([next(iter(row.values())).ravel() for row in self.part().expected])
        if not ((recorded >= 0).all() and np.allclose(recorded.sum(axis=1), 1, atol=0.01)):
            found = softmax(found)
        names = self.labels if len(self.labels) == len(found) else range(len(found))
        best = np.argsort(-found, kind="stable")[:k]
        return Predictions(Prediction(str(names[at]), float(found[at])) for at in best)

    @reporting_os_errors()
    def faces(self, photo: Any) -> list[Face]:
        """Detect, align and embed the faces in a photo, with a bundle such as `faces`.

        Args:
            photo: A path, a Pillow image or a uint8 `(height, width, 3)` RGB array.

        Returns:
            A list of `Face`, the widest first.

        Example:
            vector = cookbook.load("faces").faces("party.jpg")[0].vector
        """
        self._finder = finder = self._finder or self.face_finder(self.threads)
        photo = Image.fromarray(photo) if _is_rgb_array(photo) else photo
        is_image = isinstance(photo, Image.Image)
        sizing = finder.sizing
        return finder.find(
            open_photo(photo, sizing) if is_image else load_medium(to_path(photo), sizing)
        )

    def face_finder(self, threads: int = 1, callers: int = 1) -> FaceFinder:
        snapshot = self.face_snapshot
        return FaceFinder(snapshot, *(p.open(threads, callers) for p in self.parts.values()))

    @property
    def is_classifier(self) -> bool:
        """Whether it is one, or for all that is known of it may be."""
        first = next(iter(self.outputs.values()))
        sizes = [size for size in first.shape if size != 1]
        may_be = self.snapshot.task_kind in (None, "classification")
        return may_be and len(sizes) == 1 and first.dtype.kind == "f"

    def inputs_for(self, given: Any) -> tuple[Any, tuple[int, int] | None]:
        """Return what `run` takes for a photo or a sentence, and a photo's size as displayed."""
        if isinstance(given, str) and self.sentence_encoder:
            return self.sentence_encoder.encode(given), None
        if isinstance(given, str) and self.is_for_search and not _names_a_photo(given):
            return {"tokens": self.load_tokenizer().encode(given).ids}, None
        part = self.part()
        if _is_rgb_array(given):
            given = Image.fromarray(given)
        if not isinstance(given, str | os.PathLike | Image.Image):
            return given, None
        if not part.preprocessing:
            raise InputError(
                f"{self.folder} records no preprocessing, so it takes no photo.",
                "Export it with mean and std, or pass an array.",
            )
        photo = open_photo(given, part.preprocessing)
        return part.pixel_inputs(photo.pixels), photo.size

    def boxes(self, outputs: Arrays, least: float = LEAST_SCORE) -> Boxes:
        """Decode a detector's outputs."""
        assert isinstance(self.snapshot, NetworkSnapshot) and self.snapshot.task
        return decode_boxes(outputs, self.snapshot.task, self._anchors, least)

    @cached_property
    def sentence_encoder(self) -> SentenceEncoder | None:
        if not (isinstance(self.snapshot, NetworkSnapshot) and self.snapshot.text):
            return None
        self.check_current()
        return SentenceEncoder((self.folder / TEXT_TOKENIZER).read_bytes(), self.snapshot.text)

    @cached_property
    def _anchors(self) -> NDArray[Any] | None:
        return np.load(self.folder / ANCHORS) if ANCHORS in self.digests else None

    def _name(self, number: int) -> str:
        return self.labels[number] if number < len(self.labels) else str(number)

    def _in_the_photo(self, corners: NDArray[Any], size: tuple[int, int] | None) -> NDArray[Any]:
        """Turn shares of the input into pixels of the photo, which may have been cropped."""
        picture = self.part().preprocessing
        assert picture
        seen = whole = np.array(size or (picture.width, picture.height), float)
        if size and picture.shorter_side:
            seen = np.array([picture.width, picture.height]) * min(size) / picture.shorter_side
        return np.asarray(corners * np.tile(seen, 2) + np.tile((whole - seen) / 2, 2))

    @cached_property
    def labels(self) -> list[str]:
        return read_labels(self.folder / LABELS) if LABELS in self.digests else []

    @property
    def inputs(self) -> Specs:
        specs = self.snapshot.graph_specs().values()
        return {name: tensor for spec in specs for name, tensor in spec.inputs.items()}

    @property
    def outputs(self) -> Specs:
        return next(iter(self.snapshot.graph_specs().values())).outputs

    @property
    def id(self) -> str:
        """A digest of these exact bytes."""
        return short_digest(self.digests)

    @property
    def is_for_search(self) -> bool:
        return isinstance(self.snapshot, SearchSnapshot)

    @property
    def search_snapshot(self) -> SearchSnapshot:
        """The snapshot, for a job that needs the two towers of photo search."""
        return for_search(self.snapshot, self.folder)

    @property
    def face_snapshot(self) -> FaceSnapshot:
        return for_faces(self.snapshot, self.folder)

    @property
    def vocabulary(self) -> bytes:
        return (self.folder / TOKENIZER).read_bytes()

    def load_tokenizer(self) -> Tokenizer:
        """Return a new one. It takes megabytes, which indexing should not have to hold."""
        return Tokenizer(self.vocabulary, self.search_snapshot.tokenizer)

    @property
    def parts(self) -> dict[str, Part]:
        return {name: self.part(name) for name in self.snapshot.graph_specs()}

    def part(self, name: str | None = None, tokenizer: Tokenizer | None = None) -> Part:
        """Return a graph with its probes. The first is the only one, or the image tower."""
        name = name or next(iter(self.snapshot.graph_specs()))
        if name not in self._parts:
            self.check_current()
            tokenizer = (tokenizer or self.load_tokenizer()) if name == "text" else None
            self._parts[name] = read_part(self.folder, self.snapshot, name, tokenizer)
        return self._parts[name]

    def check_current(self) -> None:
        """Refuse to mix this object with the files of a later export to the same folder."""
        with suppress(DamagedError):
            if read_manifest(self.folder) == self.digests:
                return
        cause = f"The bundle {self.folder} was replaced or removed after it was opened."
        raise InputError(cause, "Load it again.")

    def size_mb(self) -> float:
        """Return the size of a network's graph, or else of all its files."""
        if isinstance(self.snapshot, NetworkSnapshot):
            return self.snapshot.graph_in(self.folder).size_mb
        return sum((self.folder / name).stat().st_size for name in self.digests) / 1e6

    def copy_to(self, folder: Path) -> Self:
        with atomic_folder(folder) as draft:
            for name in (*self.digests, MANIFEST):
                shutil.copyfile(self.folder / name, draft / name)
        return self.open(folder)

    def as_json(self) -> dict[str, Any]:
        identities = self.snapshot.identities()
        return {"bundle": str(self.folder), **identities, "size_mb": round(self.size_mb(), 1)}

    def blocks(self) -> Blocks:
        snapshot = self.snapshot
        rows: list[tuple[str, object]] = [("name", snapshot.name), *self.as_json().items()]
        for name, spec in snapshot.graph_specs().items():
            ends = (
                ", ".join(f"{k} {v}" for k, v in e.items()) for e in (spec.inputs, spec.outputs)
            )
            label = snapshot.graph_in(self.folder, name).label
            rows.append((name, f"{label}: {' -> '.join(ends)}"))
        yield Table([*rows, ("labels", abridged(self.labels))] if self.labels else rows)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self.report._repr_html_() if self.report else "")

    def __repr__(self) -> str:
        return f"<Bundle {self.snapshot.name!r} in {self.folder}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __getstate__(self) -> dict[str, Any]:
        # Native sessions do not pickle, and load again.
        return vars(self) | {"_runners": {}, "_finder": None}

    def _runner(self, name: str) -> Runner:
        if name not in self._runners:
            self.check_current()
            self._runners.setdefault(name, self.part(name).open(self.threads))
        return self._runners[name]


def _is_rgb_array(given: object) -> bool:
    return isinstance(given, np.ndarray) and (given.dtype, given.shape[2:]) == (np.uint8, (3,))


def _names_a_photo(text: str) -> bool:
    """A mistyped path must be an error, and not a sentence."""
    suffix = os.path.splitext(text)[1].lower()  # noqa: PTH122  any text may come here
    is_file = os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
    return is_file or suffix in map(bytes.decode, PHOTO_SUFFIXES)


def read_labels(file: Path) -> list[str]:
    return read_text(file, _LABELS_LIMIT_MB).rstrip().splitlines()


def config_files() -> list[str]:
    return [runtime.config_file for runtime in RUNTIMES.values() if runtime.config_file]


def _require(digests: dict[str, str], names: Iterable[str]) -> None:
    for name in names:
        if name not in digests:
            raise DamagedError(f"{name} is not in {MANIFEST}")
