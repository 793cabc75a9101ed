"""Each runtime's own quantizer, and NNCF. Every function yields a setting and the file it wrote."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization

from cookbook.backends.graph import Arrays
from cookbook.bundle.parts import Part
from cookbook.core.errors import CheckError
from cookbook.core.processes import quietly, run_logged

Written = Iterator[tuple[str, Path]]
Stock = Callable[[Part, Sequence[Path], Path], Written]  # from photos, into an empty folder

_PHOTOS_AT_ONCE = 8  # its histograms hold every tensor of so many photos


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Arrays]) -> None:
        self._samples, self._rows = samples, iter(samples)

    def __len__(self) -> int:
        return len(self._samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._rows = iter(self._samples[start_index:end_index])

    def get_next(self) -> Arrays | None:
        return next(self._rows, None)


def quantize_static(part: Part, photos: Sequence[Path], folder: Path) -> Written:
    """Per channel, with 7-bit signed weights or 8-bit unsigned ones: neither overflows."""
    source, types = folder / "float.onnx", quantization.QuantType
    onnx.save(onnx.load(part.graph.path), source)
    samples = part.photo_inputs(photos[: len(photos) // _PHOTOS_AT_ONCE * _PHOTOS_AT_ONCE])
    for method, percentile in (("MinMax", ""), ("Percentile", "99.99"), ("Percentile", "99.999")):
        extra: dict[str, Any] = {"CalibStridedMinMax": _PHOTOS_AT_ONCE}
        extra |= {"CalibPercentile": float(percentile)} if percentile else {}
        for bits, kind in ((7, types.QInt8), (8, types.QUInt8)):
            file = folder / f"{method}{percentile}-{bits}.onnx"
            with quietly():
                quantization.quantize_static(
                    *(source, file, _Reader(samples)),
                    per_channel=True,
                    reduce_range=bits == 7,
                    activation_type=types.QUInt8,
                    weight_type=kind,
                    calibrate_method=quantization.CalibrationMethod[method],
                    extra_options=extra,
                )
            yield f"{f'{method} {percentile}'.strip().lower()}, {bits} bits", file


def nncf_quantize(part: Part, photos: Sequence[Path], folder: Path) -> Written:
    """With its bias correction, and its guard against overflow on all layers or on the first."""
    os.environ["NNCF_CI"] = "1"  # or else it reports its use to its makers
    with quietly():
        import nncf

    samples = part.photo_inputs(photos)
    for preset in ("performance", "mixed"):
        for guard in ("enable", "first_layer_only"):
            advanced = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix(guard))
            with quietly():
                model = nncf.quantize(
                    onnx.load(part.graph.path),
                    nncf.Dataset(samples),
                    preset=nncf.QuantizationPreset(preset),
                    subset_size=len(samples),
                    advanced_parameters=advanced,
                )
            onnx.save(model, file := folder / f"{preset}-{guard}.onnx")
            yield f"{preset}, overflow fix {guard}", file


def mnnquant(part: Part, photos: Sequence[Path], folder: Path) -> Written:
    """By moving averages. Its default method, KL, crashes on these graphs."""
    picture, images = part.preprocessing, folder / "images"
    assert picture
    images.mkdir()
    for at, photo in enumerate(photos):
        shutil.copyfile(photo, images / f"{at}{photo.suffix}")
    settings = {
        "format": "RGB",
        "mean": [mean / picture.rescale for mean in picture.mean],
        "normal": [picture.rescale / std for std in picture.std],
        "width": picture.width,
        "height": picture.height,
        "path": f"{images}/",
        "used_image_num": len(photos),
        "feature_quantize_method": "EMA",
        "weight_quantize_method": "MAX_ABS",
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    # The mnnquant command goes through MNN.tools, which runs pip and reports the machine's id.
    command = [sys.executable, "-P", "-c", "import sys, _tools; _tools.mnnquant(sys.argv)"]
    file = folder / "int8.mnn"
    status, printed = run_logged(
        [*command, str(part.graph.path), str(file), "settings.json"], None, folder
    )
    if status or not file.exists():
        raise CheckError(f"mnnquant failed: {printed.last_lines(1)}")
    yield "EMA", file


def ai_edge_quantizer(part: Part, photos: Sequence[Path], folder: Path) -> Written:
    """Its recipe for static int8, with float inputs and outputs as ours have."""
    with quietly():
        from ai_edge_quantizer import qtyping, quantizer, recipe

        tool = quantizer.Quantizer(str(part.graph.path), recipe.static_wi8_ai8())
        for end in (qtyping.TFLOperationName.INPUT, qtyping.TFLOperationName.OUTPUT):
            tool.update_quantization_recipe(".*", end, algorithm_key="no_quantize")
        rows = [{"args_0": next(iter(sample.values()))} for sample in part.photo_inputs(photos)]
        model = tool.quantize(tool.calibrate({"serving_default": rows})).quantized_model
    (file := folder / "int8.tflite").write_bytes(model)
    yield "static_wi8_ai8", file


# By target. ncnn's wheel holds neither ncnn2table nor ncnn2int8.
STOCK: dict[str, dict[str, Stock]] = {
    "onnx": {"quantize_static": quantize_static, "NNCF": nncf_quantize},
    "ncnn": {},
    "mnn": {"mnnquant": mnnquant},
    "tflite": {"ai-edge-quantizer": ai_edge_quantizer},
}
