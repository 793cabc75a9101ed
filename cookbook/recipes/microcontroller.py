"""From a torch model to a full int8 bundle for TFLite Micro, with the files for firmware."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cookbook.core.bundle import NetworkBundle, check_replaceable, writing_bundle
from cookbook.core.digests import contents_digest
from cookbook.core.errors import CheckError, InputError
from cookbook.core.progress import announce
from cookbook.core.quiet import quietly
from cookbook.core.tower import Quantization, Tower
from cookbook.inputs.arrays import read_npz
from cookbook.inputs.photos import load_photo, to_tensor
from cookbook.library.sampling import decodable_photos
from cookbook.measure.agreement import Agreement, measure_agreement
from cookbook.micro.firmware_files import write_firmware
from cookbook.micro.fit import Fit, measure_fit, run_safely
from cookbook.micro.model_file import in_signature_order, swap_hard_swish
from cookbook.quantize.tflite_int8 import quantize_tflite
from cookbook.recipes.cached_exports import cached_export
from cookbook.recipes.exporting import network_snapshot, write_extras
from cookbook.recipes.networks import Prepared
from cookbook.recipes.targets import Target
from cookbook.runtimes.graphs import network_graph
from cookbook.runtimes.micro_runtime import MicroRunner
from cookbook.runtimes.runner import Arrays
from cookbook.samples.demo import CALIBRATION_ROWS, calibration_sample

_CHECK_PHOTOS, _MOST_CHECKED = 4, 32
# Exact rounding differs from the builtin's by a step here and there, which later layers grow.
_LEAST_COSINE_TO_LITERT = 0.9


@dataclass(frozen=True)
class MicroExport:
    bundle: NetworkBundle
    fit: Fit
    samples: int
    to_litert: Agreement  # of the codes, beside the same model with the builtin
    to_torch: Agreement  # what int8 costs


def export_micro(
    network: Prepared,
    out: Path,
    log: Path,
    calibration: Path | None,
    recorded: Quantization | None = None,
) -> MicroExport:
    """With a `recorded` plan, the calibration must be the one that it was made with."""
    check_replaceable(out)
    tuning = _calibration_inputs(network, calibration)
    if calibration and calibration.suffix == ".npz":  # a fifth is kept apart, to report on
        kept = max(len(tuning) // 5, 1)
        tuning, samples = tuning[:-kept], tuning[-kept:][:_MOST_CHECKED]
    else:
        samples = network.sample(_CHECK_PHOTOS)
    plan = Quantization(
        weight_bits=8,
        activations="static",
        target_cosine=None,
        calibration_size=len(tuning),
        calibration_digest=contents_digest(a.tobytes() for row in tuning for a in row.values()),
        float_layers=(),
    )
    if recorded and recorded != plan:
        raise InputError(
            "This snapshot was calibrated on inputs of your own, which it does not hold. "
            "Run 'cookbook micro' with the same --calibration."
        )
    as_float = cached_export(network, Target("tflite"))
    announce(f"Quantizing on {len(tuning)} inputs")
    file = network_graph(as_float.snapshot, as_float.folder).path
    builtin = in_signature_order(quantize_tflite(file, tuning, log))
    data = swap_hard_swish(builtin)
    announce("Searching for the smallest arena")
    fit = measure_fit(data)

    settings = Tower(
        runtime="tflite-micro", backend="cpu", opset=None, precision="int8", quantization=plan
    )
    snapshot = network_snapshot(network, settings)
    with writing_bundle(out, snapshot) as draft:
        graph = network_graph(snapshot, draft)
        graph.path.write_bytes(data)
        runner = MicroRunner(graph.path, graph.inputs, graph.outputs, settings, threads=1)
        codes = [runner.codes(sample) for sample in samples]
        to_litert = agreement_of_codes(
            run_in_litert(builtin, codes), run_safely(data, codes, fit.arena_bytes)
        )
        if to_litert.cosine_min < _LEAST_COSINE_TO_LITERT:
            raise CheckError(f"TFLite Micro disagrees with LiteRT on the int8 model ({to_litert}).")
        to_torch = measure_agreement(network.run(samples), [runner.run(s) for s in samples])
        write_extras(network, draft)
        write_firmware(data, fit, draft)
    return MicroExport(NetworkBundle.open(out), fit, len(samples), to_litert, to_torch)


def run_in_litert(
    data: bytes, samples: Sequence[Sequence[NDArray[Any]]]
) -> list[list[NDArray[Any]]]:
    """On its reference kernels, which TFLite Micro shares."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    with quietly():
        lite = Interpreter(
            model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        lite.allocate_tensors()
    results = []
    for arrays in samples:
        for tensor, array in zip(lite.get_input_details(), arrays, strict=True):
            lite.set_tensor(tensor["index"], array)
        lite.invoke()
        results.append([lite.get_tensor(tensor["index"]) for tensor in lite.get_output_details()])
    return results


def agreement_of_codes(
    expected: Sequence[Sequence[NDArray[Any]]], found: Sequence[Sequence[NDArray[Any]]]
) -> Agreement:
    """Errors are in steps. Each side is centred, or a large zero point would flatter the cosine."""

    def centred(rows: Sequence[Sequence[NDArray[Any]]]) -> list[Arrays]:
        pairs = (zip(row, bases, strict=True) for row, bases in zip(rows, expected, strict=True))
        return [
            {
                str(at): codes - (base.mean() if base.std() else 0.0)
                for at, (codes, base) in enumerate(pair)
            }
            for pair in pairs
        ]

    return measure_agreement(centred(expected), centred(found))


def _calibration_inputs(network: Prepared, given: Path | None) -> list[Arrays]:
    """A folder of photos, or an .npz with each input's samples along a first axis."""
    recipe = network.preprocessing
    if given and given.suffix == ".npz":
        if len(samples := read_npz(given, network.probes[0])) < 2:
            raise InputError(f"{given} holds too few samples. Stack several along a first axis.")
        return list(samples)
    if not recipe:
        raise InputError(
            "int8 needs real inputs to calibrate on. Give --mean and --std for photos, or "
            "--calibration FILE.npz with samples of each input along a first axis."
        )
    if given:
        photos = decodable_photos(given, CALIBRATION_ROWS, recipe)
    else:
        photos = calibration_sample(CALIBRATION_ROWS).photos
    tensors = (to_tensor(load_photo(photo, recipe).pixels, recipe) for photo in photos)
    return [{**network.probes[0], network.inputs[0].name: tensor} for tensor in tensors]
