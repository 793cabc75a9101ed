"""The bundle: the one folder that crosses from the host to a device."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

from cookbook.core.atomic import atomic_folder
from cookbook.core.digests import short_digest
from cookbook.core.errors import InputError
from cookbook.core.graph_files import TARGETS, graph_files
from cookbook.core.locations import similar_path
from cookbook.core.manifest import (
    MANIFEST,
    DamagedError,
    read_manifest,
    verify_manifest,
    write_manifest,
)
from cookbook.core.network_snapshot import NetworkSnapshot
from cookbook.core.snapshot import SIDES, Recorded, Side, Snapshot
from cookbook.core.snapshot_file import (
    FILE_IN_BUNDLE,
    load_any_snapshot,
    load_snapshot,
    snapshot_text,
)

TOKENIZER = "tokenizer.model"
PROBES = "probes.npz"
GAZETTEER = "places.sqlite"  # a bundle may lack it, and then names no places
LABELS = "labels.txt"
NCNN_CONFIG = "ncnn_config.ini"  # for people to edit, so its checksum is not held against it
NETWORK = "model"  # what a single network's files are called

Kind = TypeVar("Kind", Snapshot, NetworkSnapshot)


@dataclass(frozen=True)
class _Folder(Generic[Kind]):
    folder: Path
    snapshot: Kind
    digests: dict[str, str]

    @property
    def id(self) -> str:
        """Names these exact bytes."""
        return short_digest(self.digests)

    def _size_mb(self, names: Iterable[str]) -> float:
        return sum((self.folder / name).stat().st_size for name in names) / 1e6


class Bundle(_Folder[Snapshot]):
    """For photo search."""

    @classmethod
    def open(cls, folder: Path, *, unused: Collection[str] = ()) -> Self:
        """Check every file but the `unused` against its checksum, and read the snapshot."""
        with _verified(folder, unused) as digests:
            snapshot = load_snapshot(folder)
            graphs = [name for side in SIDES for name in tower_files(snapshot, side)]
            _require(digests, [TOKENIZER, *graphs])
            if digests[TOKENIZER] != snapshot.tokenizer.digest:
                raise DamagedError(f"{TOKENIZER} is not the tokenizer that its snapshot names")
        return cls(folder, snapshot, digests)

    @property
    def vocabulary(self) -> bytes:
        return (self.folder / TOKENIZER).read_bytes()

    def graph(self, side: Side) -> Path:
        return self.folder / tower_files(self.snapshot, side)[0]

    def size_mb(self, side: Side | None = None) -> float:
        return self._size_mb(tower_files(self.snapshot, side) if side else self.digests)

    def copy_to(self, folder: Path) -> Self:
        with atomic_folder(folder) as draft:
            for name in (*self.digests, MANIFEST):
                shutil.copyfile(self.folder / name, draft / name)
        return self.open(folder)


class NetworkBundle(_Folder[NetworkSnapshot]):
    @classmethod
    def open(cls, folder: Path) -> Self:
        with _verified(folder, [NCNN_CONFIG]) as digests:
            snapshot = load_any_snapshot(folder / FILE_IN_BUNDLE)
            if not isinstance(snapshot, NetworkSnapshot):
                raise InputError(f"{folder} is for photo search. Name a single network's bundle.")
            _require(digests, graph_files(NETWORK, snapshot.graph.runtime))
        return cls(folder, snapshot, digests)

    def size_mb(self) -> float:
        return self._size_mb(graph_files(NETWORK, self.snapshot.graph.runtime))


AnyBundle = Bundle | NetworkBundle


def open_any_bundle(folder: Path) -> AnyBundle:
    is_network = False
    with suppress(InputError):  # opening it says what is wrong
        is_network = isinstance(load_any_snapshot(folder), NetworkSnapshot)
    return NetworkBundle.open(folder) if is_network else Bundle.open(folder)


def tower_files(snapshot: Snapshot, side: Side) -> tuple[str, ...]:
    return graph_files(side, snapshot.tower(side).runtime)


@contextmanager
def _verified(folder: Path, unused: Collection[str]) -> Iterator[dict[str, str]]:
    if not folder.is_dir():
        raise InputError(
            f"There is no bundle at {folder}.{similar_path(folder)} "
            "Make one with 'cookbook build photo-search --out FOLDER', or with 'cookbook export'."
        )
    try:
        digests = verify_manifest(folder, unused)
        _require(digests, [FILE_IN_BUNDLE, PROBES])
        yield digests
    except DamagedError as error:
        raise DamagedError(
            f"The bundle {folder} is damaged: {error}. Copy it again from its source, "
            "or rebuild it with: cookbook build SNAPSHOT --out FOLDER"
        ) from error


def _require(digests: dict[str, str], names: Iterable[str]) -> None:
    for name in names:
        if name not in digests:
            raise DamagedError(f"{name} is not in {MANIFEST}")


@contextmanager
def writing_bundle(folder: Path, snapshot: Recorded) -> Iterator[Path]:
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
        graphs = (
            f for stem in (*SIDES, NETWORK) for r in TARGETS.values() for f in graph_files(stem, r)
        )
        usual = {
            MANIFEST,
            FILE_IN_BUNDLE,
            PROBES,
            TOKENIZER,
            GAZETTEER,
            LABELS,
            NCNN_CONFIG,
            *graphs,
        }
        ours = usual if PROBES in names else set()
    if foreign := sorted(names - ours):
        raise InputError(
            f"{folder} holds '{foreign[0]}', which is not part of a bundle and would be lost. "
            "Choose a new or empty folder for --out."
        )
