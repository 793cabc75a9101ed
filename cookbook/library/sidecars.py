"""XMP files that photo managers keep beside a photo."""

import os
import stat
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cookbook.core.text import read_text
from cookbook.inputs.metadata import Capture
from cookbook.inputs.xmp import parse_xmp

_LIMIT_MB = 16


class Sidecars(NamedTuple):
    paths: tuple[str, ...] = ()
    stamp: str = ""  # changes when one of them does, appears or goes


def find_sidecars(photo: str, among: Container[str] | None = None) -> Sidecars:
    """`a.jpg.xmp`, then `a.xmp`. `among` is the folder's listing, which saves asking for each."""
    folder, name = os.path.split(photo)
    paths, stamps = [], []
    for base in (name, name.rpartition(".")[0]):
        for sidecar in (f"{base}.xmp", f"{base}.XMP"):
            if among is not None and sidecar not in among:
                continue
            with suppress(OSError):
                status = Path(folder, sidecar).stat()
                if stat.S_ISREG(status.st_mode):
                    paths.append(str(Path(folder, sidecar)))
                    stamps.append(f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")
    return Sidecars(tuple(paths), " ".join(stamps))


def apply_sidecars(capture: Capture, sidecars: Sidecars, warn: Callable[[str], None]) -> Capture:
    for path in sidecars.paths:
        try:
            capture = capture.with_xmp(parse_xmp(read_text(Path(path), _LIMIT_MB)), "xmp-sidecar")
        except ValueError as error:
            warn(
                f"Ignored the sidecar {path} ({str(error).rstrip('.')}). Its photo is indexed "
                "without it. Save it again from your photo manager."
            )
    return capture
