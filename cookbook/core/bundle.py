"""The bundle: the one folder that crosses from the host to a device."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cookbook.core.atomic import atomic_folder
from cookbook.core.digests import short_digest
from cookbook.core.errors import InputError
from cookbook.core.locations import similar_path
from cookbook.core.manifest import (
    MANIFEST,
    DamagedError,
    read_manifest,
    verify_manifest,
    write_manifest,
)
from cookbook.core.snapshot import SIDES, Side, Snapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE, load_snapshot, snapshot_text

TOKENIZER = "tokenizer.model"
PROBES = "probes.npz"
GAZETTEER = "places.sqlite"  # a bundle may lack it, and then names no places


def graph_files(side: Side) -> tuple[str, str]:
    """A tower's graph, and its weights."""
    return f"{side}.onnx", f"{side}.onnx.data"


_REQUIRED = (FILE_IN_BUNDLE, TOKENIZER, PROBES, *(f for side in SIDES for f in graph_files(side)))


@dataclass(frozen=True)
class Bundle:
    folder: Path
    snapshot: Snapshot
    digests: dict[str, str]

    @classmethod
    def open(cls, folder: Path, *, unused: Collection[str] = ()) -> Self:
        """Check every file but the `unused` against its checksum, and read the snapshot."""
        if not folder.is_dir():
            raise InputError(
                f"There is no bundle at {folder}.{similar_path(folder)} "
                "Make one with: cookbook build photo-search --out FOLDER"
            )
        try:
            digests = verify_manifest(folder, unused)
            for name in _REQUIRED:
                if name not in digests:
                    raise DamagedError(f"{name} is not in {MANIFEST}")
            snapshot = load_snapshot(folder / FILE_IN_BUNDLE)
            if digests[TOKENIZER] != snapshot.tokenizer.digest:
                raise DamagedError(f"{TOKENIZER} is not the tokenizer that its snapshot names")
        except DamagedError as error:
            raise DamagedError(
                f"The bundle {folder} is damaged: {error}. Copy it again from its source, "
                "or rebuild it with: cookbook build SNAPSHOT --out FOLDER"
            ) from error
        return cls(folder, snapshot, digests)

    @property
    def id(self) -> str:
        """Names these exact bytes."""
        return short_digest(self.digests)

    def graph(self, side: Side) -> Path:
        return self.folder / graph_files(side)[0]

    def size_mb(self, side: Side | None = None) -> float:
        names = graph_files(side) if side else self.digests
        return sum((self.folder / name).stat().st_size for name in names) / 1e6

    def copy_to(self, folder: Path) -> Self:
        with atomic_folder(folder) as draft:
            for name in (*self.digests, MANIFEST):
                shutil.copyfile(self.folder / name, draft / name)
        return self.open(folder)


@contextmanager
def writing_bundle(folder: Path, snapshot: Snapshot) -> Iterator[Path]:
    """Yield a folder to fill with graphs, tokenizer and probes. It is then sealed and moved."""
    check_replaceable(folder)
    with atomic_folder(folder) as draft:
        yield draft
        (draft / FILE_IN_BUNDLE).write_bytes(snapshot_text(snapshot).encode())
        write_manifest(draft)


def check_replaceable(folder: Path) -> None:
    """A build may replace an older bundle, and nothing else."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a bundle is a folder. Choose another --out.")
    names = {path.name for path in folder.iterdir()} - {".DS_Store", "Thumbs.db"}
    try:
        ours = {MANIFEST, *read_manifest(folder)}
    except DamagedError:
        ours = {MANIFEST, GAZETTEER, *_REQUIRED} if PROBES in names else set()
    if foreign := sorted(names - ours):
        raise InputError(
            f"{folder} holds '{foreign[0]}', which is not part of a bundle and would be lost. "
            "Choose a new or empty folder for --out."
        )
