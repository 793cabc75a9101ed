"""Writing a bundle's folder: whole or not at all, and never over other files."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cookbook.backends import RUNTIMES
from cookbook.bundle.bundle import EXTRAS, LABELS, Bundle, config_files
from cookbook.bundle.parts import PROBES
from cookbook.bundle.snapshot import FACE_GRAPHS, NETWORK, SIDES, NetworkSnapshot, Snapshot
from cookbook.bundle.snapshot_file import FILE_IN_BUNDLE, refuse_newer, snapshot_text
from cookbook.core.errors import DamagedError, InputError
from cookbook.core.files import MANIFEST, atomic_folder, read_manifest, write_manifest

_STEMS = (*SIDES, *FACE_GRAPHS, NETWORK)


@contextmanager
def writing_bundle(folder: Path, snapshot: Snapshot) -> Iterator[Path]:
    """Yield a folder to fill with graphs, tokenizer, labels and probes. It is then sealed."""
    check_replaceable(folder)
    with atomic_folder(folder) as draft:
        yield draft
        if isinstance(snapshot, NetworkSnapshot):
            _write_app_config(draft, snapshot)
        (draft / FILE_IN_BUNDLE).write_bytes(snapshot_text(snapshot).encode())
        write_manifest(draft)


def copy_with(bundle: Bundle, snapshot: Snapshot, out: Path) -> None:
    """Write the same graphs under a snapshot that differs in nothing that shapes them."""
    with writing_bundle(out, snapshot) as draft:
        for name in set(bundle.digests) - {FILE_IN_BUNDLE}:
            shutil.copyfile(bundle.folder / name, draft / name)


def write_labels(draft: Path, labels: Sequence[str]) -> None:
    if labels:
        lines = "".join(f"{' '.join(label.split())}\n" for label in labels)
        (draft / LABELS).write_text(lines, encoding="utf-8")


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but an older bundle."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a bundle is a folder.", "Choose another --out.")
    refuse_newer(folder)
    names = {path.name for path in folder.iterdir()} - {".DS_Store", "Thumbs.db"}
    try:
        ours = {MANIFEST, *read_manifest(folder)}
    except DamagedError:
        graphs = (f for stem in _STEMS for r in RUNTIMES.values() for f in r.files(stem))
        usual = {MANIFEST, FILE_IN_BUNDLE, PROBES, *EXTRAS}
        ours = {*usual, *graphs, *config_files()} if PROBES in names else set()
    if foreign := sorted(names - ours):
        raise InputError(
            f"{folder} holds '{foreign[0]}', which is not part of a bundle and would be lost.",
            "Choose a new or empty folder for --out.",
        )


def _write_app_config(draft: Path, snapshot: NetworkSnapshot) -> None:
    graph = snapshot.graph_in(draft)
    if name := graph.runtime.config_file:
        labels = LABELS if (draft / LABELS).exists() else ""
        settings = snapshot.preprocessing, snapshot.feature_version, snapshot.threads, labels
        text = graph.runner_module().app_config(graph, *settings)
        (draft / name).write_text(text, encoding="utf-8")
