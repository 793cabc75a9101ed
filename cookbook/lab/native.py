"""Building the C++ example against ncnn's source release. The wheel has no headers."""

import io
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cookbook.backends.ncnn.runner import read_param
from cookbook.bundle.bundle import Bundle
from cookbook.core.cache import cached_folder, shipped
from cookbook.core.files import file_digest
from cookbook.core.progress import announce
from cookbook.lab.building import CROSS, EMULATOR, cmake, from_pypi, require_tools, run_tool
from cookbook.vectors.embeddings import Floats

_RELEASE = "ncnn-1.0.20261020"
_SHA256 = "ad8cdd63e9755cfa8e23b9b6d9ce46156077d80298a89e7c3ba325ffccfca200"
# What common CNNs use, and what those layers use inside. All of ncnn takes far longer to build.
_LAYERS = set(
    """bias binaryop cast clip concat convolution convolutiondepthwise crop eltwise flatten gemm
    hardsigmoid hardswish innerproduct input interp packing padding pooling reduction relu reshape
    scale sigmoid softmax split swish""".split()  # noqa: SIM905
)
_INT8_LAYERS = {"quantize", "dequantize", "requantize"}
_INT8_SETTINGS = {"Convolution": 8, "ConvolutionDepthWise": 8, "InnerProduct": 8, "Gemm": 18}
# Each further instruction set or type compiles every layer once more. An app should leave them on.
_OFF = (
    *("BUILD_TOOLS", "BUILD_EXAMPLES", "BUILD_BENCHMARK", "BUILD_TESTS", "VULKAN", "INT8"),
    *("RUNTIME_CPU", "AVX", "ARM82", "C_API", "PIXEL_ROTATE", "PIXEL_AFFINE", "PIXEL_DRAWING"),
    *("BF16", "WEIGHT_QUANT", "VFPV4"),
)
# Most of the build would go on reading the same headers, and on ncnn's own -Ofast.
_QUICKER = """
target_precompile_headers(ncnn PRIVATE layer.h)
target_compile_options(ncnn PRIVATE $<IF:$<BOOL:${CMAKE_CROSSCOMPILING}>,-O1,-O2>)
"""


class Classified(NamedTuple):
    class_id: int
    confidence: float
    preprocess_ms: float
    inference_ms: float
    latency_ms: float
    label: str
    logits: Floats


@dataclass(frozen=True)
class Classifier:
    command: list[str]

    def classify(self, config: Path, photos: Sequence[Path]) -> list[Classified]:
        with tempfile.TemporaryDirectory() as folder:
            files = [str(Path(folder, f"{at}.ppm")) for at in range(len(photos))]
            for photo, file in zip(photos, files, strict=True):
                with Image.open(photo) as image:
                    ImageOps.exif_transpose(image).convert("RGB").save(file)
            lines = run_tool([*self.command, str(config), *files, "--logits"]).splitlines()
        return [_parsed(line.split("\t")) for line in lines]


def classify_in_cpp(bundle: Bundle, photos: Sequence[Path]) -> list[Classified]:
    """Build the example in `cpp/`, and run it on photos with an ncnn bundle.

    Each answer has `label`, `confidence`, `logits`, `preprocess_ms` and `inference_ms`. It needs
    CMake and a C++ compiler, and the first call downloads and builds ncnn.
    """
    program = build_classifier([bundle.folder / "model.param"])
    return program.classify(bundle.folder / "ncnn_config.ini", photos)


def build_classifier(params: Iterable[Path], *, aarch64: bool = False) -> Classifier:
    """Build the example with the layers that these networks need. ncnn's build is cached."""
    require_tools(aarch64=aarch64)
    lines = [line for path in params for line in read_param(path)]
    layers = _LAYERS | {line.operator.lower() for line in lines}
    if any(line.number(_INT8_SETTINGS.get(line.operator, -1)) for line in lines):
        layers |= _INT8_LAYERS
    common = ["-DCMAKE_BUILD_TYPE=Release", *(CROSS if aarch64 else ())]
    key = [_SHA256, sorted(layers), _OFF, _QUICKER, common]
    ncnn = cached_folder("ncnn", key, lambda folder: _build_ncnn(folder, layers, common))

    def build_example(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.unpack_archive(ncnn / "ncnn.tar", scratch, filter="data")
            (package,) = Path(scratch).glob("lib*/cmake/ncnn")
            cmake(shipped("cpp"), Path(scratch, "build"), [*common, f"-Dncnn_DIR={package}"])
            shutil.copy(Path(scratch, "build", "classify"), folder)

    sources = [file_digest(file) for file in sorted(shipped("cpp").glob("*.*"))]
    program = str(cached_folder("classify", [key, sources], build_example) / "classify")
    emulator = EMULATOR if aarch64 else ()
    return Classifier([*emulator, program])


def _build_ncnn(folder: Path, layers: set[str], common: list[str]) -> None:
    announce(f"Building {_RELEASE} from its source, this once. It takes a few minutes.")
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(fileobj=io.BytesIO(from_pypi(_RELEASE, _SHA256))) as archive:
            archive.extractall(scratch, filter="data")
        source, prefix = Path(scratch, _RELEASE), Path(scratch, "installed")
        cmake_file = source / "src/CMakeLists.txt"
        cmake_file.write_text(cmake_file.read_text() + _QUICKER)
        known = re.findall(r"^ncnn_add_layer\((\w+)", cmake_file.read_text(), re.M)
        options = [
            *(f"-DWITH_LAYER_{n.lower()}={'ON' if n.lower() in layers else 'OFF'}" for n in known),
            *(f"-DNCNN_{name}=OFF" for name in _OFF),
            *(["-DNCNN_INT8=ON"] if layers >= _INT8_LAYERS else []),  # the last word counts
            f"-DCMAKE_INSTALL_PREFIX={prefix}",
        ]
        cmake(source, Path(scratch, "build"), [*common, *options], target="install")
        shutil.make_archive(str(folder / "ncnn"), "tar", prefix)


def _parsed(cells: list[str]) -> Classified:
    confidence, preprocess, inference, latency = map(float, cells[1:5])
    logits = np.array(cells[6:], np.float32)
    return Classified(int(cells[0]), confidence, preprocess, inference, latency, cells[5], logits)
