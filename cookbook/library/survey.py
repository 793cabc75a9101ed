"""Comparing folders with the library's rows, to learn which files must be read."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cookbook.core.text import counted
from cookbook.library.sidecars import find_sidecars
from cookbook.library.store import KnownFile, Store
from cookbook.library.walk import FoundFile, Stamp, walk_photos


@dataclass
class Survey:
    to_read: list[FoundFile] = field(default_factory=list)
    unchanged: int = 0
    still_skipped: int = 0
    returned: list[str] = field(default_factory=list)  # were missing, and are back unchanged
    absent: dict[str, KnownFile] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, file: FoundFile, before: KnownFile | None, *, upgrading: bool) -> None:
        # Another recipe may decode what this one could not.
        if not before or not before.is_current(file) or (upgrading and before.skipped):
            self.to_read.append(file)
            return
        self.still_skipped += before.skipped
        self.unchanged += not before.skipped
        if before.missing:
            self.returned.append(file.path)


def survey_files(
    store: Store, roots: Sequence[Path], feature_version: str, *, upgrading: bool
) -> Survey:
    """The files under `roots`, or without roots the library's. An upgrade needs the others too."""
    survey = _survey_folders(store, roots, feature_version, upgrading)
    if roots and not upgrading:
        return survey
    covered = {file.path for file in survey.to_read} | set(survey.absent)
    for path, row in store.files_under(None, feature_version).items():
        if path in covered or (roots and row.has_vector):
            continue
        if stamp := _stamp_now(path):
            survey.add(FoundFile(path, stamp, find_sidecars(path)), row, upgrading=upgrading)
        else:
            survey.absent[path] = row
    unreachable = sum(not (row.skipped or row.has_vector) for row in survey.absent.values())
    if upgrading and unreachable:
        survey.warnings.append(
            f"{counted(unreachable, 'photo')} cannot be reached, and will lack a new vector. "
            "Index their folders when they are back."
        )
    return survey


def _survey_folders(
    store: Store, roots: Sequence[Path], feature_version: str, upgrading: bool
) -> Survey:
    survey = Survey()
    known: dict[str, KnownFile] = {}
    for root in roots:
        known |= store.files_under(root, feature_version)

    def keep_rows_under(path: str, error: OSError) -> None:
        # What cannot be listed is not known to be gone.
        survey.warnings.append(f"Cannot read {path}: {error.strerror}. It is left as it was.")
        for hidden in [name for name in known if f"{name}/".startswith(f"{path}/")]:
            del known[hidden]

    for file in walk_photos([root for root in roots if root.is_dir()], keep_rows_under):
        survey.add(file, known.pop(file.path, None), upgrading=upgrading)

    # A file that a link led to from another root is not walked twice, and is not gone either.
    survey.absent = {path: row for path, row in known.items() if not _stamp_now(path)}
    return survey


def _stamp_now(path: str) -> Stamp | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
