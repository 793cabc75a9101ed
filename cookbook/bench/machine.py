"""The hardware that a figure belongs to."""

import platform
import re
from pathlib import Path

from cookbook.core.parallel import usable_cores

_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "asimd", "asimddp", "i8mm")


def describe_machine() -> str:
    file = Path("/proc/cpuinfo")
    info = file.read_text() if file.exists() else ""
    model = re.search(r"^model name\s*:\s*(.+)$", info, re.MULTILINE)
    words = set(info.split())
    parts = [
        model[1] if model else platform.processor(),
        f"{usable_cores()} cores",
        " ".join(feature for feature in _FEATURES if feature in words),
        f"{platform.system()} {platform.machine()}",
    ]
    return ", ".join(filter(None, parts))
