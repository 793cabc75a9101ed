"""The stage of indexing that finds faces: resumable, versioned, and also on a cluster."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cookbook.bundle.bundle import Bundle
from cookbook.core.files import remove_folder
from cookbook.core.processes import parallel_map
from cookbook.core.progress import announce, track, warn
from cookbook.core.text import counted
from cookbook.inputs.capture import Stamp
from cookbook.inputs.media import medium_of
from cookbook.photos.faces.embedders import FaceEmbedder, FoundFace, Located, LocatingEmbedder
from cookbook.photos.faces.regrouping import regroup
from cookbook.photos.faces.store import FOLDER, IN_USE, FaceStore, has_faces, opened_faces
from cookbook.photos.faces.tags import refresh_tags
from cookbook.photos.faces.upkeep import matching_of, own_bundle, unscanned
from cookbook.photos.library.database import BUNDLES, bundle_copies
from cookbook.photos.library.folder import OpenLibrary, keep_copy
from cookbook.photos.library.indexing import OpenEmbedder
from cookbook.photos.library.reading import Embedder, Failure, stamp_of
from cookbook.photos.library.recording import IndexCounts, deferred_interrupt
from cookbook.photos.library.store import Store

_COMMIT_SECONDS = 1.0


class _Scan(NamedTuple):
    digest: str
    path: bytes
    outcome: list[FoundFace] | Failure


@dataclass
class FaceStage:
    """Without a bundle, it goes on with the library's own."""

    bundle: Bundle | None
    _located: Located = field(default_factory=dict)
    _in_use: Bundle = field(init=False)

    def begin(self, library: OpenLibrary) -> None:
        if self.bundle:
            self._choose(library, self.bundle)
        with opened_faces(library.folder) as store:
            wanted = store.setting("upgrade") or store.setting("bundle_id")
        self._in_use = own_bundle(library.folder, wanted)

    def embedder(self, bundle: Bundle, threads: int) -> LocatingEmbedder:
        return LocatingEmbedder(bundle, threads, self._in_use, self._located)

    def _choose(self, library: OpenLibrary, bundle: Bundle) -> None:
        keep_copy(bundle, library.folder / FOLDER / BUNDLES / bundle.id)
        version = bundle.snapshot.feature_version
        if not has_faces(library.folder):
            FaceStore.create(library.folder, {"version": version, "bundle_id": bundle.id})
        with opened_faces(library.folder, write=True) as store, store.transaction(write=True):
            is_upgrade = version != store.setting("version")
            store.put_setting("upgrade", bundle.id if is_upgrade else "")
            if is_upgrade:
                warn("This bundle finds other faces. The people stay as they are until it is done.")
            else:
                store.put_setting("bundle_id", bundle.id)

    def finish(
        self, library: OpenLibrary, open_embedder: OpenEmbedder, counts: IndexCounts
    ) -> None:
        with opened_faces(library.folder, write=True) as store:
            upgrade, bundle = store.setting("upgrade"), self._in_use
            version = bundle.snapshot.feature_version
            state, counts.faces, is_whole = f"{bundle.id} {library.active().revision}", 0, True
            is_current = store.setting("scanned") == state
            if not is_current and (photos := unscanned(library.store, store, version)):
                store.verify()
                kind = partial(FaceEmbedder, located=self._located)
                with open_embedder(bundle, kind) as embedder:
                    scans = _scans(library.store, photos, embedder)
                    counts.faces, is_whole = _record(store, version, scans, embedder)
            with store.transaction(write=True):
                if upgrade:
                    store.put_setting("version", version)
                    store.put_setting("bundle_id", bundle.id)
                    store.put_setting("upgrade", "")
                _bring_people_up_to_date(library.store, store, bundle, anew=bool(upgrade))
                if is_whole and not is_current:
                    store.put_setting("scanned", state)
        for folder in bundle_copies(library.folder / FOLDER):
            if folder.name != bundle.id:
                remove_folder(folder)


def _scans(
    library: Store, photos: list[int], embedder: Embedder[list[FoundFace]]
) -> Iterator[_Scan]:
    query = """SELECT digest, path, size, mtime_ns, ctime_ns FROM files JOIN photos ON id = photo_id
        WHERE id = ? AND NOT missing"""

    def read(path: bytes, stamp: Stamp) -> list[FoundFace] | Failure:
        try:
            with Path(name := os.fsdecode(path)).open("rb") as stream:
                outcome = embedder.embed(stream, medium_of(name))
                is_same = stamp_of(stream) == stamp  # or the digest would name other bytes
        except OSError as error:
            return Failure.of(error)
        return outcome if is_same else Failure("it changed since it was indexed", passing=True)

    def scan(photo_id: int) -> _Scan:
        for digest, path, *stamp in library.rows(query, photo_id):
            found = _Scan(digest, path, read(path, Stamp(*stamp)))
            if not isinstance(found.outcome, Failure):
                break
        return found

    with closing(parallel_map(scan, photos, embedder.threads)) as scans, closing(embedder):
        yield from track(scans, "Finding faces", len(photos))


def _record(
    store: FaceStore, version: str, scans: Iterator[_Scan], embedder: Embedder[object]
) -> tuple[int, bool]:
    """Commit about once a second. Return the count of faces, and whether no photo is left."""
    batch, due, count, left = [], time.monotonic() + _COMMIT_SECONDS, 0, []
    with deferred_interrupt(embedder.close) as interrupted:
        for scan in scans:
            if interrupted():
                break
            if not isinstance(scan.outcome, Failure):
                count += len(scan.outcome)
            elif scan.outcome.passing:
                left.append(f"{os.fsdecode(scan.path)}: {scan.outcome.reason}")
                continue
            else:
                warn(f"No faces are known of {os.fsdecode(scan.path)}: {scan.outcome.reason}.")
            batch.append(scan)
            if time.monotonic() >= due:
                _commit(store, version, batch)
                batch, due = [], time.monotonic() + _COMMIT_SECONDS
        _commit(store, version, batch)
    if left:
        warn(f"The next run looks for faces in {counted(len(left), 'photo')} more. {left[0]}.")
    return count, not left


def _commit(store: FaceStore, version: str, batch: list[_Scan]) -> None:
    add = "INSERT INTO faces (digest, version, x0, y0, x1, y1, score) VALUES (?, ?, ?, ?, ?, ?, ?)"
    with store.transaction(write=True) as db:
        for digest, path, outcome in batch:
            db.execute("INSERT INTO scans VALUES (?, ?, ?)", (digest, version, path))
            for face in () if isinstance(outcome, Failure) else outcome:
                number = db.execute(add, (digest, version, *face.box, face.score)).lastrowid
                db.execute("INSERT INTO vectors VALUES (?, ?)", (number, face.vector))
                db.execute("INSERT INTO portraits VALUES (?, ?)", (number, face.portrait))


def _bring_people_up_to_date(
    library: Store, store: FaceStore, bundle: Bundle, *, anew: bool
) -> None:
    retagged, rules = refresh_tags(library, store), bundle.snapshot.query_version
    anew |= store.setting("grouped") != rules
    new = store.value(f"SELECT count(*) FROM faces WHERE person IS NULL AND {IN_USE}")
    if new or retagged or anew:
        if new:
            announce(f"Grouping {counted(new, 'face')}")
        regroup(store, matching_of(bundle), retagged, whole=anew)
        store.put_setting("grouped", rules)
