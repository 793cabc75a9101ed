"""Comparing folders with the library's rows, to learn which files must be read."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from cookbook.core.text import counted
from cookbook.library.exclusions import Exclusions
from cookbook.library.sidecars import find_sidecars
from cookbook.library.store import KnownFile, Store
from cookbook.library.walk import Listed, Stamp, list_photos, outermost
from cookbook.library.worklist import Job, Worklist


class Survey:
    """Opens no photo, and changes no row."""

    def __init__(self, store: Store, feature_version: str, *, upgrading: bool) -> None:
        self._store, self._version, self._upgrading = store, feature_version, upgrading
        self.work = Worklist(store)
        self.unchanged = self.still_skipped = 0
        self.warnings: list[str] = []
        self._rows_met = 0  # of those not marked as missing
        self._unreadable: list[str] = []

    def look(self, roots: Sequence[Path], exclusions: Exclusions) -> None:
        """Under `roots`, or without roots at the library's files. An upgrade needs those too."""
        with self._store.transaction():
            present = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112  never raises
            excluded = exclusions.matches if exclusions.patterns else None
            for files in list_photos(present, self._keep_rows_under, excluded):
                self._compare(files)
            tops = outermost(roots)
            recorded = sum(self._store.count_rows(root) for root in tops)
            newly = exclusions.patterns != Exclusions.stored_in(self._store).patterns
            if self._rows_met < recorded or newly:
                for root in tops:
                    self._find_absent(root, exclusions)
            if self._upgrading or not roots:
                self._look_at_rows(only_without_vector=bool(roots))

    def _compare(self, files: list[Listed]) -> None:
        others = self._store.not_current(files, self._version)
        self.unchanged += len(files) - len(others)
        self._rows_met += len(files) - len(others)
        for file in others:
            before = self._store.known_file(file[0], self._version)
            self._rows_met += bool(before and not before.missing)
            self._add(file, before)

    def _add(self, file: Listed, before: KnownFile | None) -> None:
        # Another recipe may decode what this one could not.
        if not before or not before.is_current(file) or (self._upgrading and before.skipped):
            self.work.add(Job.READ, file)
            return
        self.still_skipped += before.skipped
        self.unchanged += not before.skipped
        if before.missing:
            self.work.add(Job.RETURNED, file)

    def _keep_rows_under(self, path: str, error: OSError) -> None:
        # What cannot be listed is not known to be gone.
        self.warnings.append(f"Cannot read {path}: {error.strerror}. It is left as it was.")
        self._unreadable.append(f"{path}/")

    def _find_absent(self, root: Path, exclusions: Exclusions) -> None:
        unreadable = tuple(self._unreadable)
        for row in self._store.files_under(root, self._version):
            path = os.fsdecode(row.path)
            if exclusions.patterns and exclusions.covers(path, str(root)):
                self.work.add(Job.EXCLUDED, row.path)
            # A file that a link led to from another root is not walked twice, and is not gone.
            elif not (row.missing or f"{path}/".startswith(unreadable) or _stamp_now(row.path)):
                self.work.add(Job.ABSENT, row.path)

    def _look_at_rows(self, *, only_without_vector: bool) -> None:
        unreachable = 0
        for row in self._store.files_under(None, self._version):
            if only_without_vector and row.has_vector:
                continue
            if stamp := _stamp_now(row.path):
                self._add((row.path, *stamp, find_sidecars(os.fsdecode(row.path)).stamp), row)
                continue
            unreachable += not (row.skipped or row.has_vector)
            if not row.missing:
                self.work.add(Job.ABSENT, row.path)
        if self._upgrading and unreachable:
            self.warnings.append(
                f"{counted(unreachable, 'photo')} cannot be reached, and will lack a new vector. "
                "Index their folders when they are back."
            )


def _stamp_now(path: bytes) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path takes no bytes
    except OSError:
        return None
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
