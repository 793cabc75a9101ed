"""The files that a search maps. All are caches of the database, and any doubt rebuilds them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np

from cookbook.core.files import atomic_file
from cookbook.core.progress import announce
from cookbook.photos.library.folder import GALLERY_FILES, OpenLibrary
from cookbook.photos.library.store import Active, Store
from cookbook.vectors.gallery import Structure, is_approximate
from cookbook.vectors.gallery_file import (
    Labels,
    Mapped,
    is_whole,
    map_gallery,
    open_gallery,
    write_gallery,
)

if TYPE_CHECKING:
    from cookbook.bundle.snapshot import SearchSnapshot

_MAIN, _RECENT, _APPROXIMATE = GALLERY_FILES
# From this size on, a change goes into a small second file, and the main one stays as it is.
_LARGE = 50_000
# Until this share of it has changed. A search puts up with more, as it should not keep one waiting.
_STALE_FOR_INDEX, _STALE_FOR_SEARCH = 0.02, 0.25


def choose_structure(store: Store, forced: Structure | None, new: "SearchSnapshot | None") -> None:
    """Store the latest choice: a flag, or a new snapshot that names a structure."""
    if forced or (new and new.index.structure != "auto"):
        store.put_setting("structure", forced or "")


def chosen_structure(store: Store, snapshot: "SearchSnapshot") -> Structure:
    return cast(Structure, store.setting("structure") or snapshot.index.structure)


def structure_in_use(library: OpenLibrary, snapshot: "SearchSnapshot") -> Structure:
    main = open_gallery(library.folder / _MAIN)
    wanted = main and is_approximate(chosen_structure(library.store, snapshot), len(main.labels))
    return "approximate" if wanted and (library.folder / _APPROXIMATE).exists() else "exact"


def open_galleries(
    library: OpenLibrary, snapshot: "SearchSnapshot", *, exact: bool = False
) -> list[Mapped]:
    """Map files that hold every searchable vector. Call in the transaction that chose `snapshot`.

    A search never builds the approximate index: without a current one, it scans.
    """
    main, *recent = _current(library, snapshot, searching=True)
    if not exact and is_approximate(chosen_structure(library.store, snapshot), len(main.labels)):
        _attach_index(library, main)
    return [main, *recent]


def refresh_galleries(library: OpenLibrary, snapshot: "SearchSnapshot") -> None:
    with library.store.transaction():
        main, *recent = _current(library, snapshot, searching=False)
    if not recent:
        (library.folder / _RECENT).unlink(missing_ok=True)
    if not is_approximate(chosen_structure(library.store, snapshot), len(main.labels)):
        (library.folder / _APPROXIMATE).unlink(missing_ok=True)
    elif not _attach_index(library, main):
        from cookbook.vectors.shortlist import Shortlister

        announce(f"Building the approximate index of {len(main.labels):,} photos.")
        with atomic_file(library.folder / _APPROXIMATE) as stream:
            Shortlister.build(main.gallery._in_bulk).write(stream, main.stamp)


def damaged_galleries(library: OpenLibrary) -> list[Path]:
    """Check the files against their checksums, which would cost a search more than its scan."""
    found = []
    for file in (library.folder / name for name in GALLERY_FILES):
        with suppress(FileNotFoundError), file.open("rb") as stream:
            if file.name == _APPROXIMATE:
                from cookbook.vectors.shortlist import Shortlister

                found += [] if Shortlister.is_whole(stream) else [file]
            elif not is_whole(stream, sealed=library.store.format >= 3):
                found.append(file)
    return found


def remove_galleries(library: OpenLibrary) -> None:
    for name in GALLERY_FILES:
        (library.folder / name).unlink(missing_ok=True)


def _attach_index(library: OpenLibrary, main: Mapped) -> bool:
    from cookbook.vectors.shortlist import Shortlister  # faiss is slow to import

    with suppress(OSError), (library.folder / _APPROXIMATE).open("rb") as stream:
        main.gallery._shortlister = Shortlister.read(stream, main.stamp)
    return main.gallery._shortlister is not None


def _current(library: OpenLibrary, snapshot: "SearchSnapshot", *, searching: bool) -> list[Mapped]:
    store, active = library.store, library.active()
    main = open_gallery(library.folder / _MAIN)
    if main and main.stamp == _main_stamp(store, active, main.labels):
        return [main]
    # Of one revision and yet at odds, so one of the two is damaged. A search cannot tell which, and
    # a gallery that it made from a bad database would outlast the restoring of that.
    is_disputed = bool(main and main.stamp.startswith(f"{active.revision} "))
    folder = None if is_disputed and searching else library.folder

    def written(name: str, stamp: str, ids: Labels) -> Mapped:
        chunks = partial(store.vectors_of, ids, active.feature_version)
        content = stamp, len(ids), snapshot.model.dimension, chunks
        return _write_and_map(folder, name, stamp, lambda stream: write_gallery(stream, *content))

    if not (main and len(main.labels) >= _LARGE and _is_ancestor(store, active, main)):
        main = None
    stamp = f"{active.revision} {main.stamp}" if main else ""
    recent = open_gallery(library.folder / _RECENT, stamp) if main else None
    if main and recent and searching:
        return [main, recent]
    ids = store.searchable_ids(active.feature_version)
    if main:
        added = np.setdiff1d(ids, main.labels, assume_unique=True)
        left = len(main.labels) + len(added) - len(ids)
        stale_share = _STALE_FOR_SEARCH if searching else _STALE_FOR_INDEX
        if len(added) + left <= stale_share * len(main.labels):
            return [main, recent or written(_RECENT, stamp, added)]
    return [written(_MAIN, _main_stamp(store, active, ids), ids)]


def _main_stamp(store: Store, active: Active, ids: Labels) -> str:
    last = store.written_at(int(ids[-1]), active.feature_version) if len(ids) else None
    return f"{active.revision} {last}"


def _is_ancestor(store: Store, active: Active, main: Mapped) -> bool:
    """Return whether its ids still mean the same vectors, as they do not after an upgrade.

    Ids only grow, so they do while the last one's vector is the one that was written then.
    """
    return main.stamp.split()[1:] == _main_stamp(store, active, main.labels).split()[1:]


def _write_and_map(
    folder: Path | None, name: str, stamp: str, write: Callable[[BinaryIO], None]
) -> Mapped:
    if folder:
        with suppress(OSError), atomic_file(folder / name) as stream:
            write(stream)
        if mapped := open_gallery(folder / name, stamp):
            return mapped
    import tempfile

    with tempfile.TemporaryFile() as scratch:  # the library is read-only, or its disk is full
        write(scratch)
        mapped = map_gallery(scratch)
    assert mapped
    return mapped
