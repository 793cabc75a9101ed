import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from cookbook.lab.app import build_variant
from cookbook.lab.building import EMULATOR

from helpers import run

_HEAVY = [pytest.mark.native, pytest.mark.release]
_VARIANTS = [
    pytest.param("native", marks=[pytest.mark.native, pytest.mark.slow]),
    pytest.param("sanitized", marks=_HEAVY),
    pytest.param("aarch64", marks=[*_HEAVY, pytest.mark.emulated]),
]


@dataclass
class Build:
    variant: str
    folder: Path
    driver: list
    example: list


@pytest.fixture(scope="session", params=_VARIANTS)
def build(request, tmp_path_factory):
    folder, program = (
        build_variant(variant := request.param),
        tmp_path_factory.mktemp("c") / "driver",
    )
    compiler = ["aarch64-linux-gnu-gcc"] if variant == "aarch64" else ["cc"]
    compiler += ["-fsanitize=address,undefined"] * (variant == "sanitized")
    linking = [f"-L{folder}", "-ledge_search", f"-Wl,-rpath,{folder},-rpath-link,{folder}"]
    source = Path(__file__).with_name("driver.c")
    run([*compiler, "-std=c99", "-Wall", "-Werror", f"-I{folder}", source, "-o", program, *linking])
    before = _emulator(program.parent) if variant == "aarch64" else ()
    return Build(variant, folder, [*before, program], [*before, folder / "edge-search"])


def _emulator(root):
    """A phone's core. QEMU 7 computes int8 wrongly with SME, which its default core has.

    It also shows the host's /proc/cpuinfo, on which ONNX Runtime crashes.
    """
    *command, libraries = EMULATOR
    (root / "lib").symlink_to(Path(libraries, "lib"))
    (root / "proc").mkdir()
    core = "CPU implementer: 0x41\nCPU architecture: 8\nCPU variant: 0x0\nCPU part: 0xd0b\n"
    cores = (f"processor: {number}\n{core}CPU revision: 0\n\n" for number in range(os.cpu_count()))
    (root / "proc" / "cpuinfo").write_text("".join(cores))
    return [*command, root, "-cpu", "cortex-a76"]


class Driver:
    def __init__(self, child):
        self.child = child

    def send(self, *words):
        print(*words, sep="\t", file=self.child.stdin, flush=True)

    def ask(self, *words):
        self.send(*words)
        status, _, rest = self.child.stdout.readline().partition("\t")
        return int(status), rest

    def __call__(self, *words, kind=float):
        status, said = self.ask(*words)
        assert status == 0, said
        return np.array([*map(kind, said.split())])

    def add(self, number, vector, facts=("nan",) * 4):
        self("add", number, *facts, *vector)

    def search(self, query, k, now="nan", periods=(), places=()):
        """A row for each hit: its id, score, cosine and whether it matches."""
        conditions = [now, len(periods), len(places), *np.ravel(periods), *np.ravel(places)]
        return self("search", k, *conditions, *query).reshape(-1, 4)

    def ids(self):
        return set(self("ids", kind=int).tolist())


@pytest.fixture
def start(build, tiny_bundle):
    """Start a driver with a bundle open. It must end well, or be killed: a sanitizer would not."""
    children = []
    with ExitStack() as stack:

        def started(bundle=tiny_bundle, *cache):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "errors": "replace"}
            children.append(stack.enter_context(subprocess.Popen(build.driver, **pipes)))
            (driver := Driver(children[-1]))("open", Path(bundle), *cache)
            return driver

        yield started
    assert {child.returncode for child in children} <= {0, -9}
