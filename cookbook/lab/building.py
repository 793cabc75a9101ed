"""What native builds share: their tools, pinned downloads, and CMake."""

import hashlib
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

from cookbook.core.errors import CheckError, InputError
from cookbook.core.processes import usable_cores

_CROSS_COMPILER = "aarch64-linux-gnu-g++"
EMULATOR = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
CROSS = (
    *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
    *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", f"-DCMAKE_CXX_COMPILER={_CROSS_COMPILER}"),
)


def require_tools(*, aarch64: bool) -> None:
    tools = ["cmake", "make", *([_CROSS_COMPILER, EMULATOR[0]] if aarch64 else ["c++"])]
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        raise InputError(f"Building the C++ example needs {', '.join(missing)}.", "Install them.")


def download(address: str, sha256: str) -> bytes:
    if hashlib.sha256(content := _read(address)).hexdigest() != sha256:
        raise CheckError(f"{address} does not match its checksum.", "Try again.")
    return content


def from_pypi(release: str, sha256: str) -> bytes:
    """Download a source release without pip, which would run its set-up."""
    index = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    listing = _read(page := f"{index}/{release.rpartition('-')[0]}/").decode()
    if not (link := re.search(rf'href="([^"]*{re.escape(release)}\.tar\.gz)', listing)):
        raise InputError(f"{page} does not list {release}.tar.gz.", "Check PIP_INDEX_URL.")
    return download(urljoin(page, link[1]), sha256)


def cmake(source: Path, build: Path, options: list[str], target: str = "all") -> None:
    run_tool(["cmake", "-S", str(source), "-B", str(build), *options])
    run_tool(
        ["cmake", "--build", str(build), "--parallel", str(usable_cores()), "--target", target]
    )


def run_tool(command: list[str]) -> str:
    child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        raise CheckError(f"{Path(command[0]).name} failed: {child.stderr[-1500:]}")
    return child.stdout


def _read(address: str) -> bytes:
    try:
        with urllib.request.urlopen(address, timeout=300) as response:
            content: bytes = response.read()
    except OSError as error:
        raise InputError(f"Cannot download {address} ({error}).", "Check the network.") from error
    return content
