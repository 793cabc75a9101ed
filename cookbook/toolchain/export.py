"""`export`: from any PyTorch model to a bundle that has been checked against it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cookbook.backends.config import RuntimeConfig
from cookbook.bundle.bundle import Bundle, read_labels
from cookbook.bundle.graph_files import graph_runtime
from cookbook.bundle.snapshot import FaceSnapshot, Task
from cookbook.bundle.writing import check_replaceable
from cookbook.core.cache import fresh_log
from cookbook.core.errors import (
    InputError,
    check_at_least,
    check_choice,
    needs_extra,
    reporting_os_errors,
)
from cookbook.core.files import PathLike, to_path
from cookbook.core.progress import warn
from cookbook.inputs.folders import class_folders, require_photos
from cookbook.toolchain.advice import with_advice
from cookbook.toolchain.build import build_towers
from cookbook.toolchain.checked import ExportError
from cookbook.toolchain.faces import build_faces
from cookbook.toolchain.file_export import export_file
from cookbook.toolchain.models.resolve import picture_options, resolve_model
from cookbook.toolchain.targets import ExportReport, Target

_MOST_THREADS = 1024


@reporting_os_errors()
def export(
    model: Any,
    examples: Any = None,
    *,
    to: str,
    out: PathLike,
    labels: Iterable[str] | PathLike | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: int | None = None,
    shorter_side: int | None = None,
    filter: str | None = None,
    precision: str = "float32",
    backend: str = "cpu",
    threads: int = 1,
    opset: int | None = None,
    via: str | None = None,
    dynamic: bool = False,
    rewrite: str | Sequence[str] = (),
    photos: PathLike | None = None,
    random_weights: bool = False,
    weights: PathLike | None = None,
    length: int | None = None,
    task: str | None = None,
) -> Bundle:
    """Convert a PyTorch model for a runtime, and check the result against torch.

    A module is copied, and the copy is exported on the CPU in eval mode. Yours stays as it was.

    Args:
        model: A `torch.nn.Module`, or a name: a hub id, a folder, `timm:NAME`, `torchvision:NAME`,
            `file.py:function`, a snapshot such as `photo-search`, or a `.onnx` or `.tflite` file.
        examples: For a module, its inputs: a tensor, a tuple of them, or a dict of them by keyword.
            Their shapes become the graph's. Without preprocessing, they are stored in the bundle.
        to: `onnx`, `ncnn`, `mnn`, `tflite` or `executorch`.
        out: The bundle's folder. An older bundle there is replaced, and anything else is refused.
        labels: A classifier's class names in order, a text file with one on each line, or a folder
            with a folder for each class, which count in sorted order.
        mean: Three numbers, for RGB pixels from 0 to 1. With `std`, the bundle takes photos.
        std: The same.
        size: The input's width and height, in place of the model's own.
        shorter_side: Resize a photo to this and crop its centre. Without it, a photo is squashed.
        filter: For resizing: `nearest`, `bilinear`, `bicubic` or `lanczos`.
        precision: `float32`, `float16` or `bfloat16`. For int8, see `quantize`.
        backend: `cpu`, or for ncnn `vulkan`.
        threads: For ncnn's INI file.
        opset: Of the ONNX graph on the way.
        via: The way to ncnn: `torch` or `onnx`. By default both are tried.
        dynamic: Leave the shapes of an ONNX graph free.
        rewrite: Any of `approximate-gelu`, `fold-batchnorm` and `fuse-layernorm`.
        photos: A folder of photos to check on, in place of the demo's.
        random_weights: Use seeded random weights, to try an architecture by name.
        weights: A state dict or safetensors, for a timm or torchvision architecture or a function.
        length: The tokens that a text model reads. By default 64.
        task: `classification` or `embedding`, for a model that does not say.

    Returns:
        The `Bundle`, whose `report` is an `ExportReport`.

    Raises:
        CheckError: No way gives a graph that agrees with torch. Nothing is written.

    Example:
        exported = cookbook.export(
            model, (example,), to="ncnn", out="float", mean=MEAN, std=STD, labels=["cat", "dog"]
        )
    """
    check_choice("way", via or "torch", ("torch", "onnx"))
    check_choice("task", task or "embedding", ("classification", "embedding"))
    check_at_least(1, threads=threads, length=length)
    if threads > _MOST_THREADS:
        raise InputError(f"threads is {threads}.", f"Give {_MOST_THREADS} at most.")
    if precision.startswith("int"):
        raise InputError(f"An export is never {precision}.", "Export float32, then quantize it.")
    rewrites = (rewrite,) if isinstance(rewrite, str) else tuple(rewrite)
    via_onnx = via == "onnx" if via else None
    attempts = Target(to, precision, backend, opset, via_onnx, rewrites, dynamic).attempts()
    check_replaceable(folder := to_path(out).resolve())
    if photos:
        require_photos(photos := to_path(photos))
    picture = picture_options(size, mean=mean, std=std, shorter_side=shorter_side, filter=filter)
    names, stated = _class_names(labels), Task.model_validate({"kind": task}) if task else None
    log, checked_on = fresh_log(str(folder)), str(photos or "")
    if isinstance(model, str | os.PathLike) and graph_runtime(model):
        if examples is not None or weights or length or random_weights or opset or dynamic:
            fix = (
                "Leave out examples, --weights, --length, --random-weights, --opset and --dynamic."
            )
            raise InputError("A file has its own weights, shapes and operators.", fix)
        known: dict[str, Any] = {"picture": picture, "labels": names, "task": stated}
        known |= {"threads": threads, "photos": checked_on}

        def from_file(tries: Sequence[RuntimeConfig], place: Path) -> Bundle:
            return export_file(to_path(model), tries[0], place, log, **known)

        return _advised(from_file, to, attempts, folder)
    with needs_extra("host", "Exporting"):
        from cookbook.toolchain.networks import export_network
        from cookbook.toolchain.towers import Towers

    found = resolve_model(model, examples, random_weights=random_weights)
    if found.is_for_search or isinstance(found.snapshot, FaceSnapshot):
        if picture or names or photos or dynamic or weights or length or task:
            raise InputError(
                f"{'Photo search' if found.is_for_search else 'A faces bundle'} takes its "
                "preprocessing, shapes and weights from its snapshot.",
                "Leave those flags out, and edit a copy of the snapshot instead.",
            )
        if isinstance(found.snapshot, FaceSnapshot):
            bundle = build_faces(found.snapshot, folder, attempts)
        else:
            bundle = build_towers(Towers(found.search_snapshot()).on_runtime(attempts), folder)
        bundle.report = ExportReport(bundle)
        return bundle
    network = found.network(
        log,
        labels=names,
        clamp_variances="fold-batchnorm" in rewrites,
        weights=os.fspath(weights) if weights else None,
        length=length,
        task=stated,
        **picture,
    )
    if photos and not network.preprocessing:
        raise InputError("--photos needs preprocessing.", "Give --mean and --std.")
    from_torch = partial(export_network, network, log=log, threads=threads, photos=checked_on)
    bundle = _advised(from_torch, to, attempts, folder)
    if found.random_weights:
        warn("The weights are random, so this bundle shows speed and parity, and no accuracy.")
    return bundle


def _advised(
    write: Callable[[Sequence[RuntimeConfig], Path], Bundle],
    to: str,
    attempts: Sequence[RuntimeConfig],
    out: Path,
) -> Bundle:
    def elsewhere(target: str, folder: Path) -> Bundle:
        return write(Target(target).attempts(), folder)

    try:
        return write(attempts, out)
    except ExportError as failure:
        raise with_advice(failure, to, elsewhere) from failure


def _class_names(labels: Iterable[str] | PathLike | None) -> list[str]:
    if isinstance(labels, str | os.PathLike):
        path = to_path(labels)
        labels = class_folders(path) if path.is_dir() else read_labels(path)
    elif isinstance(labels, Mapping | set):
        raise InputError(f"A {type(labels).__name__} of labels has no clear order.", "Pass a list.")
    elif labels is None:
        return []
    names = [str(label).strip() for label in labels]
    if not names or not all(names):
        raise InputError("A label is empty.", "Give each class a name, in the order of the output.")
    return names
