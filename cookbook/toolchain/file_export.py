"""From a bare graph to a bundle with preprocessing and labels, and from ONNX to other runtimes."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cookbook.backends import RUNTIMES
from cookbook.backends.config import RuntimeConfig
from cookbook.backends.graph import Arrays, Graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.graph_files import bundle_of_file
from cookbook.bundle.parts import probe_pictures, write_network_probes
from cookbook.bundle.snapshot import NetworkSnapshot, Task
from cookbook.bundle.writing import write_labels, writing_bundle
from cookbook.core.errors import CheckError, InputError
from cookbook.core.progress import announce
from cookbook.core.schema import first_problem
from cookbook.inputs.photos import photo_tensor, to_tensor
from cookbook.inputs.preprocessing import Preprocessing, make_preprocessing
from cookbook.toolchain.checked import (
    ExportError,
    as_checked_here,
    held_to,
    run_isolated,
    write_graph,
)
from cookbook.toolchain.demo import check_sample
from cookbook.toolchain.models.tasks import choose_task
from cookbook.toolchain.targets import ExportReport

_CHECK_PHOTOS = 4


def export_file(
    file: Path,
    wanted: RuntimeConfig,
    out: Path,
    log: Path,
    *,
    picture: Mapping[str, Any],
    labels: Sequence[str] = (),
    task: Task | None = None,
    threads: int = 1,
    photos: str = "",
) -> Bundle:
    """Write the bundle, checked against the file on its own runtime. This needs no torch."""
    size = picture.get("width")
    source = bundle_of_file(file, size)
    assert isinstance(source.snapshot, NetworkSnapshot)
    part, settings = source.part(), _settings_for(file, source.snapshot.graph, wanted)
    name, first = next(iter(part.graph.inputs.items()))
    preprocessing = _preprocessing(first.shape, first.dtype.name, picture)
    probes, tried = part.probes, []
    if preprocessing:
        drawn = (to_tensor(pixels, preprocessing) for pixels in probe_pictures(preprocessing))
        probes = [{**probes[0], name: tensor} for tensor in drawn]
        real = check_sample(_CHECK_PHOTOS, preprocessing, photos).photos
        tried = [{**probes[0], name: photo_tensor(path, preprocessing)} for path in real]
    samples: list[Arrays] = [*probes, *tried]
    expected = run_isolated(part.graph, samples, log)
    task = choose_task(None, task, labels, next(iter(expected[0].values())).shape)
    task = task.changed(labels=tuple(labels)) if task and labels else task
    changes = {"graph": settings, "preprocessing": preprocessing, "task": task, "threads": threads}
    snapshot = source.snapshot.changed(**changes).with_versions()

    with writing_bundle(out, snapshot) as draft:
        graph = as_checked_here(snapshot.graph_in(draft))
        announce(f"Exporting {file.name} to {graph.label}")
        try:
            _write(part.graph, graph, log)
            found = run_isolated(graph, samples, log)
            agreement = held_to(expected, found, graph, "it disagrees with the file ({})".format)
        except CheckError as error:
            raise ExportError(settings.runtime, error, log) from error
        write_network_probes(draft, probes, expected[: len(probes)])
        write_labels(draft, labels)
    bundle = Bundle.open(out)
    bundle.report = ExportReport(bundle, agreement, len(samples), log, "the file")
    return bundle


def _settings_for(file: Path, own: RuntimeConfig, wanted: RuntimeConfig) -> RuntimeConfig:
    is_plain = wanted.precision == "float32" and not wanted.rewrites
    if wanted.runtime == own.runtime and is_plain:
        return own
    if own.quantization or not RUNTIMES[own.runtime].runs_onnx:
        fix = (
            f"Use --to {RUNTIMES[own.runtime].target} alone, or export the model that it came from."
        )
        raise InputError(f"{file} converts no further.", fix)
    if "onnx" not in RUNTIMES[wanted.runtime].via:
        onward = ", ".join(r.target for r in RUNTIMES.values() if "onnx" in r.via and r.target)
        fix = f"Export the torch model, or choose from {onward}."
        raise InputError(f"{wanted.runtime} is not made from ONNX.", fix)
    return wanted.changed(opset=own.opset, dynamic=None)


def _preprocessing(
    shape: tuple[int | None, ...], dtype: str, picture: Mapping[str, Any]
) -> Preprocessing | None:
    if picture.keys() <= {"width", "height"}:  # a size alone only fixes the free axes
        return None
    if not {"mean", "std"} <= picture.keys():
        raise InputError("A file brings no preprocessing.", "Give both --mean and --std.")
    if (len(shape), shape[:2], dtype) != (4, (1, 3), "float32"):
        raise InputError(
            f"Preprocessing needs a float32 input of (1, 3, height, width), not {dtype} {shape}.",
            "Leave it out, and pass Bundle.run your own arrays.",
        )
    if picture.get("width", shape[3]) != shape[3]:
        raise InputError(f"The file's input is fixed at {shape}.", "Leave --size out.")
    try:
        size = {"height": shape[2], "width": shape[3]}
        return make_preprocessing(**{"filter": "bilinear", **picture, **size})
    except ValidationError as error:
        raise InputError(f"Invalid preprocessing: {first_problem(error)}.", "Fix it.") from error


def _write(source: Graph, graph: Graph, log: Path) -> None:
    if graph.settings == source.settings:
        for file in source.files:
            shutil.copyfile(file, graph.path.with_name(file.name))
        return

    def with_fixed_shapes() -> Any:
        import onnx

        from cookbook.backends.onnxruntime.rewrites import apply_rewrites

        model = onnx.load(source.path)
        for ends, specs in ((model.graph.input, graph.inputs), (model.graph.output, graph.outputs)):
            for end in ends:
                kind = end.type.tensor_type.elem_type
                end.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, specs[end.name].shape))
        del model.graph.value_info[:]
        fixed = onnx.shape_inference.infer_shapes(model)
        return apply_rewrites(fixed, graph.settings.rewrites or ())[0]

    write_graph(graph, None, (), with_fixed_shapes, log)
