"""The one way from a name to a snapshot or a bundle. It never brings torch into this process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.cache import cached_bundle_at
from cookbook.bundle.diff import Diff, diff_snapshots
from cookbook.bundle.graph_files import bundle_of_file, graph_runtime
from cookbook.bundle.snapshot import Snapshot
from cookbook.bundle.snapshot_file import (
    FILE_IN_BUNDLE,
    LIMIT_MB,
    parse_snapshot,
    read_snapshot,
    save_snapshot,
    shipped_snapshots,
)
from cookbook.core.errors import (
    InputError,
    check_at_least,
    did_you_mean,
    reporting_os_errors,
    similar_path,
)
from cookbook.core.files import PathLike, to_path
from cookbook.core.progress import announce
from cookbook.core.text import decode_text
from cookbook.photos.library.folder import is_library, reading_library
from cookbook.photos.library.versions import library_snapshot

BundleRef = PathLike | Snapshot


@reporting_os_errors()
def load(bundle: BundleRef, *, threads: int | None = None) -> Bundle:
    """Open a bundle, and check its files against their checksums. This needs no torch.

    Args:
        bundle: A bundle's folder, a library, or a bare `.onnx` or `.tflite` file. Or a snapshot, as
            a file, as `REV:path` from git or by a shipped name such as `photo-search`, which is
            built once and cached.
        threads: How many threads share each run. One by default.

    Returns:
        The `Bundle`.

    Example:
        bundle = cookbook.load("int8")
    """
    check_at_least(1, threads=threads)
    if isinstance(bundle, Bundle):
        bundle.check_current()
        if threads is None:
            return bundle
        opened = Bundle(bundle.folder, bundle.snapshot, bundle.digests)
    elif isinstance(found := locate(bundle), Path) and graph_runtime(found):
        opened = bundle_of_file(found)
    elif isinstance(found, Path) and is_library(found):
        with reading_library(found) as library:
            opened = library.open_bundle(library.active().bundle_id)
    elif isinstance(found, Path) and not found.is_file() and (found.exists() or found.parent.parts):
        opened = Bundle.open(found)
    else:
        snapshot = find_snapshot(found)
        opened = cached_bundle_at(snapshot, partial(_build_in_subprocess, snapshot))
    opened.threads = threads or 1
    return opened


@reporting_os_errors()
def diff(old: BundleRef, new: BundleRef) -> Diff:
    """Say what differs between two snapshots, and what each difference costs. Nothing is built.

    Args:
        old: A bundle, a library, a snapshot's file, a shipped name, or `REV:path` from git.
        new: The same.

    Returns:
        A `Diff`.

    Example:
        "reindex" in cookbook.diff("photo-search", "photo-search-fast").effects
    """
    return diff_snapshots(find_snapshot(old), find_snapshot(new))


def find_snapshot(reference: BundleRef) -> Snapshot:
    """Return the snapshot behind anything that `load` takes, without building it."""
    if isinstance(reference, Bundle):
        return reference.snapshot
    if not isinstance(found := locate(reference), Path):
        return found
    if graph_runtime(found):
        return bundle_of_file(found).snapshot
    if is_library(found):
        with reading_library(found) as library:
            return library_snapshot(library)
    if not found.exists():
        names = shipped_snapshots()
        raise InputError(
            f"'{found}' is not a file, a bundle or a shipped snapshot ({', '.join(names)}).",
            did_you_mean(str(found), names) or similar_path(found) or "Check the path.",
        )
    return read_snapshot(found)


def locate(reference: BundleRef, *, git: bool = True) -> Path | Snapshot:
    """Return the path that a name stands for, or the snapshot itself where it has no path."""
    if isinstance(reference, Snapshot):
        return reference
    path, name = to_path(reference), os.fspath(reference)
    # A folder that only happens to have a shipped name is no bundle.
    is_ours = path.is_file() or (path / FILE_IN_BUNDLE).exists() or is_library(path)
    if not is_ours and name in (names := shipped_snapshots()):
        return names[name]
    return _from_git(name) if git and ":" in name and not path.exists() else path


def _build_in_subprocess(snapshot: Snapshot, folder: Path) -> None:
    """Build in a subprocess, so that torch's memory is freed before the bundle is used."""
    announce(f"Building the bundle '{snapshot.name}' from {snapshot.model.source}, this once.")
    with tempfile.TemporaryDirectory() as scratch:
        save_snapshot(snapshot, file := Path(scratch, FILE_IN_BUNDLE))
        command = [sys.executable, "-P", "-m", "cookbook", "build", str(file), "--out", str(folder)]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            raise InputError(
                f"The bundle '{snapshot.name}' could not be built here.",
                "Fix the error above, or run 'cookbook build' elsewhere and name its folder.",
            )


def _from_git(reference: str) -> Snapshot:
    """Read `REV:path`. The path counts from the repository's root, as in git, or else from here."""
    revision, _, name = reference.partition(":")
    path = Path(name).expanduser()
    folder = next(parent for parent in (path / "x").absolute().parents if parent.is_dir())
    places = [(Path(), name), (folder, f"./{path.absolute().relative_to(folder)}")]
    complaints = []
    for where, inside in places:
        for file in (inside, f"{inside.rstrip('/')}/{FILE_IN_BUNDLE}"):
            raw, complaint = _read_blob(where, f"{revision}:{file}")
            if raw is not None:
                return parse_snapshot(decode_text(raw, reference, LIMIT_MB), reference)
            complaints.append(complaint)
    raise InputError(
        f"'{reference}' is no file, and git does not have it either ({complaints[0]}).",
        "Name a committed snapshot as REV:path, such as HEAD:snapshots/photo-search.json.",
    )


def _read_blob(folder: Path, name: str) -> tuple[bytes | None, str]:
    """Return a blob's bytes, to just past the limit, or else git's complaint."""
    command = ["git", "cat-file", "blob", "--end-of-options", name]
    try:
        git = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except FileNotFoundError as error:
        raise InputError(f"Reading '{name}' needs git.", "Install it, or name a file.") from error
    with git:
        assert git.stdout and git.stderr
        if raw := git.stdout.read(LIMIT_MB * 2**20 + 1):
            return raw, ""
        said = git.stderr.read().decode(errors="replace").strip().partition("\n")[0]
        return None, said.removeprefix("fatal: ").rstrip(".") or "it is empty"
