"""Building `cpp/search` and its example, from pinned packages: python -m cookbook.lab.app FOLDER"""

import platform
import shutil
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Literal

from cookbook.core.cache import package_file, package_versions, shipped
from cookbook.core.errors import CookbookError, InputError
from cookbook.core.files import files_digest, to_path
from cookbook.core.progress import announce
from cookbook.lab.building import CROSS, cmake, download, from_pypi, require_tools, run_tool
from cookbook.lab.datasets import cached_tree

Variant = Literal["native", "aarch64", "sanitized"]

_CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
# Only their headers are used. The runtime itself is the wheel's, as in Python.
_HEADERS = {
    "linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu": "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c",  # noqa: E501
    "linux-64/nlohmann_json-3.12.0-h54a6638_2": "8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0",  # noqa: E501
    "linux-64/xxhash-0.8.3-hec8ed23_1": "540cf88e742b381244cbfdd2918cd5ed7523c1b0cc2945f3bb63620095c10e50",  # noqa: E501
}
# What a system has of its own, and a cross compiler lacks.
_ARM_SYSTEM = {
    "linux-aarch64/zlib-1.3.2-hdc9db2a_3": "3f3c296477cf26474660942f4d8ec104a8eee2cb1abc7c5bfec9ac1102c66451",  # noqa: E501
    "linux-aarch64/libzlib-1.3.2-hdc9db2a_3": "76efa6cc9d7e6f5ee3bbca0939f64054af2bdfb3c3632531f8e633cf6c2ea41e",  # noqa: E501
    "linux-aarch64/libjpeg-turbo-3.2.0-he30d5cf_1": "c5626ea672be2e59784f9be20dc8ceb7961b8ab0053651ded2dffec64e4b8245",  # noqa: E501
}
# The last whose source builds without fetching more.
_SENTENCEPIECE = "sentencepiece-0.2.1"
_SENTENCEPIECE_SHA256 = "8138cec27c2f2282f4a34d9a016e3374cd40e5c6e9cb335063db66a0a3b71fad"
_SANITIZERS = "-g -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
_KERNELS = Path(__file__).parents[1] / "vectors" / "kernels"


def build_app() -> Path:
    """Build the C library for photo search and its example, and return their cached folder.

    It holds `edge-search`, `libedge_search.so` and `edge_search.h`. It needs Linux, CMake, a C++
    compiler, and the headers of zlib and libjpeg. The first call downloads the rest.
    """
    return build_variant("native")


def build_variant(variant: Variant) -> Path:
    if platform.system() != "Linux":
        raise InputError("This build is for Linux.", "Elsewhere, run CMake as docs/app.md says.")
    require_tools(aarch64=(is_cross := variant == "aarch64"))
    source = shipped("cpp")
    files = [file for folder in (source, _KERNELS) for file in folder.rglob("*.[cht]*")]
    pins = [
        _HEADERS,
        _SENTENCEPIECE_SHA256,
        package_versions(["onnxruntime"]),
        is_cross and _ARM_SYSTEM,
    ]

    def build(folder: Path) -> None:
        prefix = cached_tree("app-packages", pins, lambda draft: _gather(draft, is_cross=is_cross))
        announce(f"Building cpp/search ({variant})")
        options = [
            *(
                f"-DCMAKE_PREFIX_PATH={prefix}",
                f"-DEDGE_KERNELS={_KERNELS}",
                "-DBUILD_SHARED_LIBS=ON",
            ),
            *(f"-DCMAKE_INSTALL_PREFIX={folder}", "-DCMAKE_INSTALL_RPATH=$ORIGIN"),
            *(CROSS if is_cross else ()),
        ]
        if variant == "sanitized":
            options += [f"-DCMAKE_{language}_FLAGS={_SANITIZERS}" for language in ("C", "CXX")]
        else:
            options.append("-DCMAKE_BUILD_TYPE=Release")
        with tempfile.TemporaryDirectory() as scratch:
            cmake(source / "search", Path(scratch), options, target="install")
        needed = ["libonnxruntime.so.1", *(("libz.so.1", "libjpeg.so.8") if is_cross else ())]
        for file in (source / "search/edge_search.h", *(prefix / "lib" / n for n in needed)):
            shutil.copy(file, folder)

    return cached_tree("app", [variant, pins, _SANITIZERS, files_digest(sorted(files))], build)


def _gather(prefix: Path, *, is_cross: bool) -> None:
    announce(f"Fetching headers and building {_SENTENCEPIECE}, this once. It takes minutes.")
    (prefix / "lib").mkdir()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for package, digest in (_HEADERS | (_ARM_SYSTEM if is_cross else {})).items():
            (file := scratch / "package.zip").write_bytes(
                download(f"{_CONDA_FORGE}/{package}.conda", digest)
            )
            content = zipfile.ZipFile(file).extract(f"pkg-{Path(package).name}.tar.zst", scratch)
            parts = ["include"] if package in _HEADERS else []
            run_tool(
                ["cmake", "-E", "chdir", str(prefix), "cmake", "-E", "tar", "xf", content, *parts]
            )
        shutil.copyfile(_runtime(scratch, is_cross=is_cross), prefix / "lib/libonnxruntime.so.1")

        (archive := scratch / "source.tar.gz").write_bytes(
            from_pypi(_SENTENCEPIECE, _SENTENCEPIECE_SHA256)
        )
        shutil.unpack_archive(archive, scratch, filter="data")
        source, built = scratch / _SENTENCEPIECE / "sentencepiece", scratch / "build"
        options = [
            "-DSPM_ENABLE_SHARED=OFF",
            "-DSPM_ENABLE_TCMALLOC=OFF",
            "-DCMAKE_CXX_FLAGS=-O1 -DNDEBUG",
        ]
        cmake(
            source, built, [*options, *(CROSS if is_cross else ())], target="sentencepiece-static"
        )
        shutil.copy(built / "src/libsentencepiece.a", prefix / "lib")
        shutil.copy(source / "src/sentencepiece_processor.h", prefix / "include")


def _runtime(scratch: Path, *, is_cross: bool) -> Path:
    version = metadata.version("onnxruntime")
    inside = f"onnxruntime/capi/libonnxruntime.so.{version}"
    if not is_cross:
        return package_file("onnxruntime", inside, "host", "Building the app")
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", str(scratch)]
    run_tool([*pip, "--platform", "manylinux_2_28_aarch64", f"onnxruntime=={version}"])
    return Path(zipfile.ZipFile(next(scratch.glob("*.whl"))).extract(inside, scratch))


if __name__ == "__main__":
    try:
        shutil.copytree(build_app(), out := to_path(sys.argv[1]), dirs_exist_ok=True)
    except CookbookError as error:
        sys.exit(f"error: {error}")
    print(f"Try: {out / 'edge-search'} BUNDLE FOLDER 'a dog on the beach'")
