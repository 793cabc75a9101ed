"""`prune --missing`: the one way that a library forgets photos."""

import os
import stat
from dataclasses import dataclass

from cookbook.library.folder import Library
from cookbook.library.galleries import refresh_galleries, remove_galleries
from cookbook.library.versions import record_library


@dataclass(frozen=True)
class Forgotten:
    files: list[str]
    photos: int  # contents that no file holds any more, such as a photo before its edit


def prune_missing(library: Library, *, dry_run: bool) -> Forgotten:
    """The disk decides, not the last `index`: a drive that is back loses nothing."""
    store, active = library.store, library.active()
    with store.transaction():
        files = [
            os.fsdecode(row.path)
            for row in store.files_under(None, active.feature_version)
            if _is_gone(row.path)
        ]
        photos = store.photos_only_in(files)
    if not dry_run and (files or photos):
        store.check_whole()
        snapshot = library.open_bundle(active.bundle_id).snapshot
        remove_galleries(library)  # they hold the vectors too
        store.forget(files, photos)
        refresh_galleries(library, snapshot)
        record_library(library)
    return Forgotten(files, len(photos))


def _is_gone(path: bytes) -> bool:
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)  # noqa: PTH116  a Path takes no bytes
    except OSError as error:  # what may not be looked at is not known to be gone
        return isinstance(error, FileNotFoundError | NotADirectoryError)
