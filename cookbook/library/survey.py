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


def survey_folders(store: Store, roots: Sequence[Path], feature_version: str) -> Survey:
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
        before = known.pop(file.path, None)
        if not before or not before.is_current(file):
            survey.to_read.append(file)
            continue
        survey.still_skipped += before.skipped
        survey.unchanged += not before.skipped
        if before.missing:
            survey.returned.append(file.path)

    # A file that a link led to from another root is not walked twice, and is not gone either.
    survey.absent = {path: row for path, row in known.items() if not _stamp_now(path)}
    return survey


def survey_elsewhere(store: Store, survey: Survey, feature_version: str) -> None:
    """For a change of model: add the photos of the folders that were not named."""
    covered = {file.path for file in survey.to_read} | set(survey.absent)
    unreachable = 0
    for path, row in store.files_under(None, feature_version).items():
        if row.has_vector or row.skipped or path in covered:
            continue
        if stamp := _stamp_now(path):
            survey.to_read.append(FoundFile(path, stamp, find_sidecars(path)))
        else:
            survey.absent[path] = row
            unreachable += 1
    if unreachable:
        survey.warnings.append(
            f"{counted(unreachable, 'photo')} in other folders cannot be reached. "
            "Index those folders when they are back, to search them with the new model."
        )


def _stamp_now(path: str) -> Stamp | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
