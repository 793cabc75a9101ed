"""`export`: from any PyTorch model to a bundle that has been checked against it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cookbook.bundle.bundle import Bundle, read_labels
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
from cookbook.inputs.folders import require_photos
from cookbook.toolchain.build import build_towers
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
    via: str = "torch",
    dynamic: bool = False,
    rewrite: str | Sequence[str] = (),
    photos: PathLike | None = None,
    random_weights: bool = False,
) -> Bundle:
    """Convert a PyTorch model for a runtime, and check the result against torch.

    A module is copied, and the copy is exported on the CPU in eval mode. Yours stays as it was.

    Args:
        model: A `torch.nn.Module`, or a name: a hub id, a folder, `timm:NAME`, `torchvision:NAME`,
            `file.py:function`, or a snapshot such as `photo-search`.
        examples: For a module, its inputs: a tensor, a tuple of them, or a dict of them by keyword.
            Their shapes become the graph's. Without preprocessing, they are stored in the bundle.
        to: `onnx`, `ncnn`, `mnn` or `tflite`.
        out: The bundle's folder. An older bundle there is replaced, and anything else is refused.
        labels: A classifier's class names in order, or a text file with one on each line.
        mean: Three numbers, for RGB pixels from 0 to 1. With `std`, the bundle takes photos.
        std: The same.
        size: The input's width and height, in place of the model's own.
        shorter_side: Resize a photo to this and crop its centre. Without it, a photo is squashed.
        filter: For resizing: `nearest`, `bilinear`, `bicubic` or `lanczos`.
        precision: `float32`, `float16` or `bfloat16`. For int8, see `quantize`.
        backend: `cpu`, or for ncnn `vulkan`.
        threads: For ncnn's INI file.
        opset: Of the ONNX graph on the way.
        via: The way to ncnn: `torch` or `onnx`.
        dynamic: Leave the shapes of an ONNX graph free.
        rewrite: Any of `approximate-gelu`, `fold-batchnorm` and `fuse-layernorm`.
        photos: A folder of photos to check on, in place of the demo's.
        random_weights: Use seeded random weights, to try an architecture by name.

    Returns:
        The `Bundle`, whose `report` is an `ExportReport`.

    Raises:
        CheckError: The converter failed, or its graph disagrees with torch. Nothing is written.

    Example:
        exported = cookbook.export(
            model, (example,), to="ncnn", out="float", mean=MEAN, std=STD, labels=["cat", "dog"]
        )
    """
    check_choice("way", via, ("torch", "onnx"))
    check_at_least(1, threads=threads)
    if threads > _MOST_THREADS:
        raise InputError(f"threads is {threads}.", f"Give {_MOST_THREADS} at most.")
    if precision.startswith("int"):
        raise InputError(f"An export is never {precision}.", "Export float32, then quantize it.")
    rewrites = (rewrite,) if isinstance(rewrite, str) else tuple(rewrite)
    attempts = Target(to, precision, backend, opset, via == "onnx", rewrites, dynamic).attempts()
    check_replaceable(folder := to_path(out).resolve())
    if photos:
        require_photos(photos := to_path(photos))
    picture = picture_options(size, mean=mean, std=std, shorter_side=shorter_side, filter=filter)
    names = _class_names(labels)
    with needs_extra("host", "Exporting"):
        from cookbook.toolchain.networks import export_network
        from cookbook.toolchain.towers import Towers

    found = resolve_model(model, examples, random_weights=random_weights)
    if found.is_for_search:
        if picture or names or photos or dynamic:
            raise InputError(
                "Photo search takes its preprocessing, shapes and weights from its snapshot.",
                "Leave those flags out, and edit a copy of the snapshot instead.",
            )
        bundle = build_towers(Towers(found.search_snapshot()).on_runtime(attempts), folder)
        bundle.report = ExportReport(bundle)
        return bundle
    log, clamp = fresh_log(str(folder)), "fold-batchnorm" in rewrites
    network = found.network(log, labels=names, clamp_variances=clamp, **picture)
    if photos and not network.preprocessing:
        raise InputError("--photos needs preprocessing.", "Give --mean and --std.")
    checked_on = str(photos or "")
    bundle = export_network(network, attempts, folder, log, threads=threads, photos=checked_on)
    if found.random_weights:
        warn("The weights are random, so this bundle shows speed and parity, and no accuracy.")
    return bundle


def _class_names(labels: Iterable[str] | PathLike | None) -> list[str]:
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(to_path(labels))
    elif isinstance(labels, Mapping | set):
        raise InputError(f"A {type(labels).__name__} of labels has no clear order.", "Pass a list.")
    elif labels is None:
        return []
    names = [str(label).strip() for label in labels]
    if not names or not all(names):
        raise InputError("A label is empty.", "Give each class a name, in the order of the output.")
    return names
