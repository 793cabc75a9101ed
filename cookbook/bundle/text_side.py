"""What a search needs of a bundle, with as few imports and as few files read as it can."""

import json
import os
import platform
import sys
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cookbook.backends import RUNTIMES
from cookbook.backends.graph import Graph, Runner, TensorSpec, unit_vector
from cookbook.core.cache import cache_path
from cookbook.core.files import FILE_IN_BUNDLE, short_digest, verify_manifest
from cookbook.core.processes import usable_cores
from cookbook.inputs.tokens import TOKENIZER, Tokenizer
from cookbook.vectors.embeddings import Floats

if TYPE_CHECKING:
    from cookbook.bundle.bundle import Bundle
    from cookbook.bundle.snapshot import SearchSnapshot

SNAPSHOT_FORMAT = 3
THREADS = min(usable_cores(), 4)
_CPU_FIELDS = ("model", "cpu family", "flags", "Features", "CPU implementer", "CPU part")


class TextSide:
    """A library's own bundle. Each file is checked just before it is first read."""

    def __init__(self, folder: Path, *, prepack_weights: bool) -> None:
        self.folder, self._prepack = folder, prepack_weights
        self._digests = verify_manifest(folder, only=[FILE_IN_BUNDLE])
        # Importing pydantic and building its models takes a quarter of a search. This snapshot was
        # validated when the library took it in, and has every field, so its plain values will do.
        text = (folder / FILE_IN_BUNDLE).read_bytes()
        plain = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
        is_complete = plain.format == SNAPSHOT_FORMAT and hasattr(plain.ranking.weights, "words")
        self.snapshot = cast("SearchSnapshot", plain if is_complete else self.open().snapshot)

    def open(self, side: str | None = None) -> "Bundle":
        """Return the whole bundle, with no more checked than one tower needs."""
        from cookbook.bundle.bundle import Bundle
        from cookbook.bundle.parts import PROBES

        needed = [FILE_IN_BUNDLE, *([PROBES, *self._files(side)] if side else [])]
        return Bundle.open(self.folder, unused=set(self._digests).difference(needed))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        verify_manifest(self.folder, only=[TOKENIZER])
        return Tokenizer((self.folder / TOKENIZER).read_bytes(), self.snapshot.tokenizer)

    @cached_property
    def runner(self) -> Runner:
        snapshot, settings = self.snapshot, self.snapshot.text_tower
        mark = probe_mark(self._digests, "text", settings, prepack_weights=self._prepack)
        if not (mark and mark.exists()):
            part = self.open("text").part("text", self.tokenizer)
            return part.open(THREADS, prepack_weights=self._prepack, mark=mark)
        files = self._files("text")
        verify_manifest(self.folder, only=files)
        tokens = {"tokens": TensorSpec((1, snapshot.tokenizer.length), np.dtype(np.int64))}
        vector = {"vector": TensorSpec((1, snapshot.model.dimension), np.dtype(np.float32))}
        graph = Graph(self.folder / files[0], settings, tokens, vector)
        return graph.open(THREADS, prepack_weights=self._prepack)

    def embed(self, text: str) -> Floats:
        return unit_vector(self.runner, self.tokenizer.encode(text).ids)

    def unload(self) -> None:
        vars(self).pop("runner", None)

    def _files(self, side: str) -> tuple[str, ...]:
        return RUNTIMES[getattr(self.snapshot, f"{side}_tower").runtime].files(side)


def probe_mark(
    digests: dict[str, str], side: str, settings: Any, *, prepack_weights: bool
) -> Path | None:
    """Return the file whose presence says that a tower's probes passed with this runtime and CPU.

    A GPU has none, as its driver may change unseen.
    """
    if settings.backend != "cpu" or not (packages := RUNTIMES[settings.runtime].modules):
        return None
    installed = [_installed(name) for name in (*packages, "sentencepiece")]
    return cache_path("probes", [short_digest(digests), side, prepack_weights, installed, _cpu()])


def _installed(package: str) -> list[object] | None:
    """Identify a package by its file, which any upgrade replaces. Its metadata is slow to find."""
    spec = find_spec(package)
    with suppress(OSError):
        if spec and spec.origin:
            status = Path(spec.origin).stat()
            return [spec.origin, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


@cache
def _cpu() -> list[str]:
    found = [platform.machine()]
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as lines:
            while line := lines.readline().strip():  # to the end of the first core
                found += [line] if line.startswith(_CPU_FIELDS) else []
    except OSError:
        found += [sys.platform, os.uname().nodename, os.uname().version]
    return found
