"""A snapshot from whatever holds one: a file, a bundle, a library, a name, or a git revision."""

import subprocess
from pathlib import Path

from cookbook.core.errors import InputError
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE, LIMIT_MB, load_any_snapshot, parse_snapshot
from cookbook.core.text import decode_text
from cookbook.library.folder import is_library, reading_library
from cookbook.library.versions import library_snapshot


def find_snapshot(reference: str) -> AnySnapshot:
    path = Path(reference).expanduser()
    if is_library(path):
        with reading_library(path) as library:
            return library_snapshot(library)
    if ":" in reference and not path.exists():
        return _from_git(reference)
    return load_any_snapshot(reference)


def _from_git(reference: str) -> AnySnapshot:
    """The path counts from the repository's root, as in git, or else from here."""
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
        f"'{reference}' is no file, and git does not have it either ({complaints[0]}). "
        "Name a committed snapshot as REV:path, such as HEAD:snapshots/photo-search.json."
    )


def _read_blob(folder: Path, name: str) -> tuple[bytes | None, str]:
    """Its bytes, to just past the limit, or else what git said."""
    command = ["git", "cat-file", "blob", "--end-of-options", name]
    try:
        git = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except FileNotFoundError as error:
        raise InputError(f"Reading '{name}' needs git. Install it, or name a file.") from error
    with git:
        assert git.stdout and git.stderr
        if raw := git.stdout.read(LIMIT_MB * 2**20 + 1):
            return raw, ""
        said = git.stderr.read().decode(errors="replace").strip().partition("\n")[0]
        return None, said.removeprefix("fatal: ").rstrip(".") or "it is empty"
