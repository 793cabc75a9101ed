"""Each kernel alone: on this machine, or cross-compiled and under QEMU."""

import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cookbook.core.errors import CheckError
from cookbook.micro.firmware_files import SOURCES
from cookbook.micro.single_op import Int8Array, Scales

_PIPE = Path(__file__).with_name("host") / "kernel_pipe.c"
_FENCE = 0x55
APT_PACKAGES = "qemu-user qemu-system-arm gcc-aarch64-linux-gnu gcc-arm-none-eabi"


class Job(NamedTuple):
    values: Int8Array
    scales: Scales
    in_place: bool = False


@dataclass(frozen=True)
class Core:
    compiler: tuple[str, ...]
    emulator: tuple[str, ...]
    kernels: tuple[str, ...]

    @property
    def missing_tools(self) -> list[str]:
        return [tool for tool in (*self.compiler[:1], *self.emulator[:1]) if not shutil.which(tool)]

    def run(self, kernel: str, jobs: Sequence[Job]) -> list[Int8Array]:
        return self._run(kernel, jobs, [])[0]

    def instructions_an_element(self, kernel: str, job: Job) -> float:
        """Count instructions an element in QEMU's log. These are not cycles."""
        if b"one-insn-per-tb" not in _call([self.emulator[0], "-h"], "."):
            singly = ["-singlestep"]  # its name before QEMU 8.1
        elif "system" in self.emulator[0]:
            singly = ["-accel", "tcg,one-insn-per-tb=on"]
        else:
            singly = ["-one-insn-per-tb"]
        log = self._run(kernel, [job], [*singly, "-d", "exec,nochain"])[1]
        ran = re.findall(rb"^Trace .* hardswish_(?:%s|plain)$" % kernel.encode(), log, re.M)
        return round(len(ran) / job.values.size, 3)

    def _run(
        self, kernel: str, jobs: Sequence[Job], options: list[str]
    ) -> tuple[list[Int8Array], bytes]:
        with tempfile.TemporaryDirectory() as folder:
            sources = [str(source) for source in (_PIPE, *sorted(SOURCES.glob("*.c")))]
            flags = ["-O2", "-ffp-contract=off", f"-DKERNEL=hardswish_{kernel}", f"-I{SOURCES}"]
            _call([*self.compiler, *flags, *sources, "-lgcc", "-o", "kernel"], folder)
            Path(folder, "jobs").write_bytes(b"".join(map(_encoded, jobs)))
            log = _call([*self.emulator[:1], *options, *self.emulator[1:], "./kernel"], folder)
            answers = Path(folder, "answers").read_bytes()
        ends = np.cumsum([job.values.size + 2 for job in jobs])[:-1]
        fenced = np.split(np.frombuffer(answers, np.int8), ends)
        if any(answer[0] != _FENCE or answer[-1] != _FENCE for answer in fenced):
            raise CheckError(f"The {kernel} kernel wrote outside its output.")
        return [answer[1:-1] for answer in fenced], log


def _cortex_m(cpu: str, board: str, base: int, *kernels: str) -> Core:
    """Everything lies in the board's first RAM, which starts at `base` with the vector table."""
    layout = f"-Wl,--section-start=.vectors={base:#x},-Ttext={base + 0x400:#x}"
    bare = ("-mthumb", "-mfloat-abi=hard", "-ffreestanding", "-nostdlib")
    compiler = ("arm-none-eabi-gcc", f"-mcpu={cpu}", *bare, f"-DBASE={base:#x}", layout)
    machine = ("-M", board, "-nographic", "-nic", "none", "-semihosting", "-kernel")
    return Core(compiler, ("qemu-system-arm", *machine), kernels)


HOST = Core(("cc",), (), ("plain", "apply"))
ARM_CORES = {
    "Cortex-M4": _cortex_m("cortex-m4", "mps2-an386", 0, "plain"),
    "Cortex-M55": _cortex_m("cortex-m55", "mps3-an547", 0x10000000, "plain", "helium"),
    "Cortex-A53": Core(
        ("aarch64-linux-gnu-gcc", "-static", "-mcpu=cortex-a53"),
        ("qemu-aarch64", "-cpu", "cortex-a53"),
        ("plain", "neon"),
    ),
}


def _encoded(job: Job) -> bytes:
    scales = job.scales
    header = (*scales[::2], *scales[1::2], job.values.size, job.in_place)
    return struct.pack("<2f4i", *header) + job.values.tobytes()


def _call(command: list[str], folder: str) -> bytes:
    """Run a command, and return what it printed."""
    child = subprocess.run(command, cwd=folder, input=b"", capture_output=True, check=False)
    if child.returncode:
        raise CheckError(f"{command[0]} failed: {child.stderr[-1000:].decode(errors='replace')}")
    return child.stdout + child.stderr
