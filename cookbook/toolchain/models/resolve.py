"""The one way from a MODEL, in any spelling, to one network or to the towers of photo search."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cookbook.bundle.bundle import LABELS, read_labels
from cookbook.bundle.graph_files import graph_runtime
from cookbook.bundle.snapshot import (
    FEATURES_PREFIX,
    BaseSnapshot,
    FaceSnapshot,
    NetworkSnapshot,
    SearchSnapshot,
    Snapshot,
    Task,
    for_search,
)
from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT, FILE_IN_BUNDLE
from cookbook.core.cache import fresh_log
from cookbook.core.errors import InputError
from cookbook.core.files import to_path
from cookbook.core.processes import quietly
from cookbook.core.progress import repeat_warnings
from cookbook.core.user_code import is_function
from cookbook.inputs.arrays import to_array
from cookbook.photos.library.folder import is_library
from cookbook.resolve import find_snapshot, locate
from cookbook.toolchain.models.family import FAMILIES

if TYPE_CHECKING:
    from cookbook.toolchain.models.exportable import ExportableModel

RANDOM = " (random)"  # after a model's name, for seeded random weights
MODULE_PREFIX = "module:"  # the recorded source of a module that was passed in memory
_ONE_NETWORK = ("timm:", "torchvision:", FEATURES_PREFIX, MODULE_PREFIX)
_PLANNED = (DEFAULT_SNAPSHOT, "photo-search-multilingual")


@dataclass(frozen=True)
class ModelRef:
    """A MODEL whose weights have not been loaded yet."""

    source: str
    random_weights: bool = False
    snapshot: Snapshot | None = None  # where it names one
    labels: Sequence[str] = ()  # where it names a bundle, whose older snapshot holds none
    module: Any = None
    examples: Any = None

    @property
    def is_for_search(self) -> bool:
        if self.snapshot:
            return isinstance(self.snapshot, SearchSnapshot)
        if self.random_weights or is_function(self.source) or self.source.startswith(_ONE_NETWORK):
            return False
        from cookbook.toolchain.models.zoo import read_config

        return read_config(self.source).get("model_type") in FAMILIES

    def search_snapshot(self) -> SearchSnapshot:
        """Return the snapshot of its two towers. A new checkpoint starts in float32."""
        if self.snapshot:
            return for_search(self.snapshot, self.source)
        from cookbook.toolchain.models.checkpoint import describe_checkpoint, fetch_checkpoint

        return describe_checkpoint(fetch_checkpoint(self.source))

    def network(
        self,
        log: Path | None = None,
        *,
        labels: Sequence[str] = (),
        clamp_variances: bool = False,
        weights: str | None = None,
        length: int | None = None,
        task: Task | None = None,
        **picture: Any,
    ) -> "ExportableModel":
        """Load it as one network: of two towers, the image's. `picture` overrides preprocessing."""
        from cookbook.toolchain.models.exportable import LoadOptions, prepare
        from cookbook.toolchain.models.modules import private_copy
        from cookbook.toolchain.models.processors import held_to_processor
        from cookbook.toolchain.models.weights import read_weights
        from cookbook.toolchain.models.zoo import SourceOptions, from_any_module, load_source

        log, seed = log or fresh_log(self.source), 0 if self.random_weights else None
        picture = {key: v for key, v in picture.items() if v is not None and np.size(v)}
        with_task = True
        if isinstance(self.snapshot, FaceSnapshot):
            raise InputError(f"'{self.snapshot.name}' is two networks, and this needs one.")
        if isinstance(snapshot := self.snapshot, NetworkSnapshot):
            _check_loadable(snapshot)
            seed, picture = snapshot.model.random_seed, dict(snapshot.preprocessing or {}) | picture
            clamp_variances |= "fold-batchnorm" in (snapshot.graph.rewrites or ())
            weights, task = weights or snapshot.model.weights, task or snapshot.task
            length = length or (snapshot.text.length if snapshot.text else None)
            labels = labels or (task and task.labels) or ()
            with_task = bool(snapshot.text) or snapshot.task_kind == "detection"
        if weights and (seed is not None or self.module is not None):
            raise InputError("The model has its weights already.", "Leave --weights out.")
        if self.module is not None:
            loaded = from_any_module(private_copy(self.module), self.examples)
        elif seed is not None and is_function(self.source):
            raise InputError("A function makes its own weights.", "Leave --random-weights out.")
        else:
            stored = read_weights(to_path(weights)) if weights else None
            with quietly(log) as printed:
                how = SourceOptions(seed is None, seed or 0, stored, length, with_task)
                loaded = load_source(self.source, how)
            repeat_warnings(printed.text)
        if length and not loaded.text:
            raise InputError("--length is for a text model of transformers.", "Leave it out.")
        if not {"mean", "std"} <= picture.keys():  # with both, the preprocessing is the user's own
            loaded = held_to_processor(loaded, self.source)
        names = tuple(labels or self.labels)
        options = LoadOptions(seed, picture, clamp_variances, names, weights, task)
        return prepare(loaded, self.source, options, log)


def resolve_model(model: Any, examples: Any = None, *, random_weights: bool = False) -> ModelRef:
    """Take a torch module with its examples, a name of any form, or anything that `load` takes.

    The checkpoint of a shipped snapshot comes with that snapshot's plan.
    """
    if hasattr(model, "named_modules"):
        if random_weights:
            raise InputError("A module has its own weights.", "Leave random_weights out.")
        name = type(getattr(model, "_orig_mod", model)).__name__
        return ModelRef(MODULE_PREFIX + name, module=model, examples=examples)
    if not isinstance(model, str | os.PathLike | BaseSnapshot):
        raise InputError(
            f"A {type(model).__name__} is no model.",
            "Pass a torch.nn.Module with example inputs, or a name such as timm:resnet18.",
        )
    if examples is not None:
        raise InputError("A model that is loaded by name has its own examples.", "Leave them out.")
    if isinstance(model, str | Path):
        name = os.fspath(model)
        source, random_weights = name.removesuffix(RANDOM), random_weights or name.endswith(RANDOM)
        path = locate(source, git=False)
        assert isinstance(path, Path)
        if graph_runtime(path):
            fix = "Give it to export, audit, compare, quantize or bench, or name the torch model."
            raise InputError(f"{path} is a graph, and this needs a model in torch.", fix)
        if path.suffix != ".json" and not (path / FILE_IN_BUNDLE).exists() and not is_library(path):
            planned = () if random_weights else map(find_snapshot, _PLANNED)
            own = next((each for each in planned if each.model.source == source), None)
            return ModelRef(source, random_weights, own)
        model = path
    if random_weights:
        raise InputError("A snapshot records its weights.", "Leave --random-weights out.")
    snapshot = find_snapshot(model)
    is_labelled = isinstance(model, os.PathLike) and Path(model, LABELS).is_file()
    labels = read_labels(Path(model, LABELS)) if is_labelled else ()
    return ModelRef(snapshot.model.source, snapshot=snapshot, labels=labels)


def picture_options(size: int | None = None, **others: Any) -> dict[str, Any]:
    """Return the preprocessing fields that the keywords `size`, `mean` and so on set."""
    given = others | {"width": size, "height": size}
    return {k: to_array(v).squeeze().tolist() for k, v in given.items() if v is not None}


def _check_loadable(snapshot: NetworkSnapshot) -> None:
    if graph_runtime(snapshot.model.source):
        fix = f"Name {snapshot.model.source} itself."
        raise InputError(f"'{snapshot.name}' was made from a graph, and has no torch model.", fix)
    if snapshot.video:
        raise InputError("A video model is trained, not loaded.", "Use 'cookbook video train'.")
    if snapshot.model.source.startswith(MODULE_PREFIX):
        raise InputError(
            f"'{snapshot.name}' was exported from a module in memory, which no snapshot can name.",
            "Pass the module to cookbook.export again, or export it as file.py:function.",
        )
