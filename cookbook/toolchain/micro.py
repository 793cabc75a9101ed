"""From a torch model to a full int8 bundle for TFLite Micro, with the files for firmware."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from cookbook.backends.agreement import (
    LIMITS,
    SPLIT_THE_OUTPUT,
    Agreement,
    dead_channels,
    measure_agreement,
)
from cookbook.backends.config import Quantization, RuntimeConfig
from cookbook.backends.graph import Arrays, samples_digest
from cookbook.backends.tflite_micro.runner import MicroRunner
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import Tensor
from cookbook.bundle.writing import check_replaceable, writing_bundle
from cookbook.core.cache import fresh_log
from cookbook.core.display import PlainReport, Report, Table
from cookbook.core.errors import CheckError, InputError, needs_extra
from cookbook.core.files import atomic_folder, to_path
from cookbook.core.progress import announce, warn
from cookbook.inputs.arrays import read_npz
from cookbook.inputs.folders import decodable_photos
from cookbook.micro import wheel
from cookbook.micro.firmware_files import End, ends_of, write_firmware
from cookbook.micro.fit import Fit, Values, for_firmware, measure_fit, read_model, run_safely
from cookbook.micro.interpreter import open_in_litert
from cookbook.micro.model_file import in_signature_order, with_builtin
from cookbook.toolchain.demo import CALIBRATION_ROWS, calibration_sample
from cookbook.toolchain.models.resolve import picture_options, resolve_model
from cookbook.toolchain.quantization.data import CNN_CALIBRATION_ROWS
from cookbook.toolchain.quantization.schemes import QuantOptions
from cookbook.toolchain.quantization.search import QuantizationSession, calibrated_scheme
from cookbook.toolchain.targets import Target

if TYPE_CHECKING:
    from cookbook.toolchain.models.exportable import ExportableModel

_CHECK_PHOTOS, _MOST_CHECKED = 4, 32
# Exact rounding differs from the builtin's by a step here and there, which later layers grow.
_LEAST_COSINE_TO_LITERT = 0.9


@dataclass(frozen=True)
class MicroOptions:
    channels_last: bool = False
    builtin_hardswish: bool = False
    repair: bool = True


@dataclass(frozen=True)
class MicroExport:
    bundle: Bundle
    fit: Fit
    samples: int
    to_litert: Agreement  # of the int8 values, beside the same model with the builtin
    to_torch: Agreement  # what int8 costs


def fit_micro(
    model: str,
    *,
    out: Path | None,
    ram: float | None,
    flash: float | None,
    calibration: Path | None,
    random_weights: bool,
    channels_last: bool,
    builtin_hardswish: bool,
    repair: bool,
    **picture: Any,
) -> Report:
    """Convert a model, or take a .tflite file, and say whether it fits the budgets."""
    picture, options = (
        picture_options(**picture),
        MicroOptions(channels_last, builtin_hardswish, repair),
    )
    report: dict[str, Any] = {}
    with needs_extra("micro", "TFLite Micro"):
        wheel.runtime()
        if not model.lower().endswith(".tflite"):
            fit, report = _fit_torch(model, out, calibration, random_weights, picture, options)
        elif calibration or random_weights or picture or not repair:
            raise InputError("A .tflite file is not converted.", "Leave the converter's flags out.")
        else:
            fit = _fit_file(to_path(model), out, options)
    shortfalls = fit.shortfalls(ram, flash)
    operators = ", ".join(f"{name} ({count})" for name, count in fit.operators.items())
    sizes = [("flash", f"{fit.flash_bytes:,} bytes"), ("arena", f"{fit.arena_bytes:,} bytes")]
    verdict = shortfalls or (["It fits."] if ram or flash else [])
    table = Table([("operators", operators), *sizes, *report.items()])
    fields = asdict(fit) | {"fits": not shortfalls} | report
    return PlainReport(fields, [table, *verdict], bool(shortfalls))


def _fit_file(file: Path, out: Path | None, options: MicroOptions) -> Fit:
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is in use.", "Choose a new or empty folder for --out.")
    data = read_model(file, builtin=options.builtin_hardswish, nhwc=options.channels_last)
    fit = measure_fit(data)
    if out:
        with atomic_folder(out) as draft:
            (draft / "model.tflite").write_bytes(data)
            inputs, outputs = ends_of(data)
            write_firmware(data, fit, draft, (inputs, outputs), [[end.noise() for end in inputs]])
    return fit


def _fit_torch(
    model: str,
    out: Path | None,
    calibration: Path | None,
    random_weights: bool,
    picture: dict[str, Any],
    options: MicroOptions,
) -> tuple[Fit, dict[str, Any]]:
    if not out:
        raise InputError("The converted model needs a folder.", "Name one with --out.")
    log = fresh_log(str(out := out.resolve()))
    with needs_extra("convert", "Converting for TFLite Micro"):
        network = resolve_model(model, random_weights=random_weights).network(log, **picture)
        done = export_micro(network, out, calibration, options)
    if done.to_torch.cosine_min < LIMITS["int8"].outputs.cosine:
        warn(f"int8 has moved the outputs from torch's ({done.to_torch}). Measure its accuracy.")
    return done.fit, {
        "bundle": str(out),
        **done.bundle.snapshot.identities(),
        "samples": done.samples,
        "cosine_to_litert": done.to_litert.cosine_min,
        "cosine_to_torch": done.to_torch.cosine_min,
    }


def export_micro(
    network: "ExportableModel", out: Path, calibration: Path | None, options: MicroOptions
) -> MicroExport:
    """Repair and calibrate a network, and write it as a full int8 bundle."""
    check_replaceable(out)
    tuning, samples = _calibration_inputs(network, calibration), network.sample(_CHECK_PHOTOS)
    if calibration and calibration.suffix == ".npz":  # a fifth is kept apart, to report on
        kept = max(len(tuning) // 5, 1)
        tuning, samples = tuning[:-kept], tuning[-kept:][:_MOST_CHECKED]
    session = _session(network)
    plan = calibrated_scheme(session, QuantOptions("static", repair=options.repair), tuning)
    settings = RuntimeConfig(
        runtime="tflite-micro",
        backend="cpu",
        opset=None,
        precision="int8",
        quantization=plan,
        channels_last=options.channels_last or None,
        builtin_hardswish=options.builtin_hardswish or None,
    )
    return _write_bundle(network, _replayed(session, plan), settings, samples, out)


def rebuild_micro(
    network: "ExportableModel", settings: RuntimeConfig, out: Path, log: Path
) -> Bundle:
    """Replay a plan. One without ranges is from format 2, and must be calibrated again."""
    from cookbook.backends.tflite.quantizer import quantize_tflite

    plan, session = settings.quantization, _session(network)
    assert plan
    if plan.ranges:
        quantized = _replayed(session, plan)
    else:
        tuning = _calibration_inputs(network, None) if network.preprocessing else []
        if plan.calibration_digest != samples_digest(tuning):
            raise InputError(
                "This snapshot was calibrated on inputs of your own, which it does not hold.",
                "Run 'cookbook micro' with the same --calibration.",
            )
        quantized = quantize_tflite(session.graph.path, tuning, log)
    samples = network.sample(_CHECK_PHOTOS) if network.preprocessing else None
    return _write_bundle(network, quantized, settings, samples, out).bundle


def _session(network: "ExportableModel") -> QuantizationSession:
    from cookbook.backends.tflite.quantizer import WholeQuantizer
    from cookbook.toolchain.networks import cached_export

    graph = cached_export(network, Target("tflite")).part().graph
    return QuantizationSession(graph, WholeQuantizer)


def _replayed(session: QuantizationSession, plan: Quantization) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return session.write(plan, Path(folder)).path.read_bytes()


def _write_bundle(
    network: "ExportableModel",
    quantized: bytes,
    settings: RuntimeConfig,
    samples: list[Arrays] | None,
    out: Path,
) -> MicroExport:
    """Check the model in the interpreter. Without real `samples`, what int8 costs is not judged."""
    from cookbook.toolchain.networks import network_snapshot, write_extras

    nhwc, builtin = bool(settings.channels_last), bool(settings.builtin_hardswish)
    data = for_firmware(in_signature_order(quantized), builtin=builtin, nhwc=nhwc)
    announce("Searching for the smallest arena")
    fit, (inputs, outputs) = measure_fit(data), ends_of(data)
    snapshot, layout = network_snapshot(network, settings), "NHWC" if nhwc else "NCHW"
    if settings.quantization and settings.quantization.ranges:  # older ones keep their identities
        described = map(_as_stored, (network.inputs, network.outputs), (inputs, outputs))
        snapshot = snapshot.changed(**dict(zip(("inputs", "outputs"), described, strict=True)))
    checked = samples or network.probes
    with writing_bundle(out, snapshot) as draft:
        graph = snapshot.graph_in(draft)
        graph.path.write_bytes(data)
        runner = MicroRunner(graph)
        values = [runner.quantized(sample) for sample in checked]
        in_micro = run_safely(data, values, fit.arena_bytes)
        to_litert = agreement_of_int8(run_in_litert(with_builtin(data), values), in_micro)
        if samples and to_litert.cosine_min < _LEAST_COSINE_TO_LITERT:
            raise CheckError(f"TFLite Micro disagrees with LiteRT on the int8 model ({to_litert}).")
        expected, found = network.run(checked), [runner.run(sample) for sample in checked]
        if samples and (lost := dead_channels(expected, found)):
            raise CheckError(f"In int8, the output {lost}.", SPLIT_THE_OUTPUT)
        write_extras(network, draft)
        ends = _named(inputs, network.inputs, layout), _named(outputs, network.outputs, "NCHW")
        golden = [runner.quantized(probe) for probe in network.probes]
        write_firmware(data, fit, draft, ends, golden, network.preprocessing)
    to_torch = measure_agreement(expected, found)
    return MicroExport(Bundle.open(out), fit, len(checked), to_litert, to_torch)


def _as_stored(tensors: Sequence[Tensor], ends: Sequence[End]) -> list[Tensor]:
    """Return the tensors with the layouts that they have in the file, and floats as their int8."""
    stored = []
    for tensor, end in zip(tensors, ends, strict=True):
        fields: dict[str, Any] = {"shape": end.shape} if len(tensor.shape) == 4 else {}
        if tensor.dtype == "float32" and end.scale:
            fields |= {"dtype": end.dtype, "scale": end.scale, "zero_point": end.zero_point}
        stored.append(tensor.changed(**fields))
    return stored


def _named(ends: Sequence[End], tensors: Sequence[Tensor], layout: str) -> list[End]:
    return [
        replace(end, name=tensor.name, layout=layout if len(end.shape) == 4 else end.layout)
        for end, tensor in zip(ends, tensors, strict=True)
    ]


def run_in_litert(data: bytes, samples: Sequence[Values]) -> list[list[NDArray[Any]]]:
    """Run on LiteRT's reference kernels, which TFLite Micro shares."""
    lite, results = open_in_litert(data, "BUILTIN_REF"), []
    for arrays in samples:
        for tensor, array in zip(lite.get_input_details(), arrays, strict=True):
            lite.set_tensor(tensor["index"], array)
        lite.invoke()
        results.append([lite.get_tensor(tensor["index"]) for tensor in lite.get_output_details()])
    return results


def agreement_of_int8(expected: Sequence[Values], found: Sequence[Values]) -> Agreement:
    """Compare in int8 steps, centred: a large zero point would flatter the cosine."""

    def centred(row: Values, bases: Values) -> Arrays:
        offsets = [base.mean() if base.std() else 0.0 for base in bases]
        return {str(at): values - offsets[at] for at, values in enumerate(row)}

    sides = (list(map(centred, side, expected)) for side in (expected, found))
    return measure_agreement(*sides)


def _calibration_inputs(network: "ExportableModel", given: Path | None) -> list[Arrays]:
    """Read a folder of photos, or an .npz with each input's samples along a first axis."""
    preprocessing = network.preprocessing
    if given and given.suffix == ".npz":
        if len(samples := read_npz(given, network.probes[0])) < 2:
            raise InputError(f"{given} holds too few samples.", "Stack several along a first axis.")
        return list(samples)
    if not preprocessing:
        raise InputError(
            "int8 needs real inputs to calibrate on.",
            "Give --mean and --std for photos, or --calibration FILE.npz with samples of each "
            "input along a first axis.",
        )
    if given:
        photos = decodable_photos(given, CNN_CALIBRATION_ROWS, preprocessing)
    else:
        photos = calibration_sample(CALIBRATION_ROWS).photos
    return network.photo_inputs(photos)
