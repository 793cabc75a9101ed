"""A library as a viewer sees it: photos by date and by id, and whether it is changing."""

import re
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import InputError
from cookbook.inputs.capture import INT64
from cookbook.photos.faces.recognition import Recognition, recognising
from cookbook.photos.faces.store import faces_stamp
from cookbook.photos.library.folder import OpenLibrary, is_being_written
from cookbook.photos.library.store import Photo, file_on_disk

_MOST_PASSED_OVER = 5000  # files in one call, as an unplugged drive's are
_ROWS = """SELECT taken_at, photo_id FROM files WHERE {} AND photo_id AND NOT missing
    AND NOT EXISTS
        (SELECT 1 FROM stacks WHERE stacks.photo_id = files.photo_id AND kind = 'companion')
    ORDER BY taken_at DESC, photo_id DESC"""


@dataclass(frozen=True)
class PhotoInfo(Report):
    """One photo or video.

    Attributes:
        id: It follows from the content, once that is embedded, and so survives a move.
        path: Its file.
        kind: `photo`, `screenshot`, `raw` or `video`.
        width: In pixels, as displayed. 0 until it is embedded.
        height: The same.
        taken_at: Its date in local time, as ISO 8601, or None.
        taken_at_source: Where that comes from. `mtime` is only when the file was saved.
        taken_until: Where only the year or the month is known, the end of that. Else None.
        place: Such as `Arezzo, Italy`, or None.
        people: The names of those who are tagged or recognised.
        camera: Its name, or None.
    """

    id: str
    path: Path
    kind: str
    width: int
    height: int
    taken_at: str | None
    taken_at_source: str | None
    taken_until: str | None
    place: str | None
    people: list[str]
    camera: str | None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"path": str(self.path)}


@dataclass(frozen=True)
class Timeline(Report):
    """A page of photos, the newest first.

    Attributes:
        photos: A list of `PhotoInfo`. Copies, and a RAW file or a film beside its still, are one.
        next: The `after` of the next page, or None at the end.
    """

    photos: list[PhotoInfo]
    next: str | None

    def as_json(self) -> dict[str, Any]:
        return {"photos": [photo.as_json() for photo in self.photos], "next": self.next}

    def blocks(self) -> Blocks:
        yield Table([(photo.taken_at or "-", photo.path) for photo in self.photos])


@dataclass(frozen=True)
class Activity(Report):
    """What is happening to a library.

    Attributes:
        revision: Text that changes when its photos or people do.
        indexing: A command is writing to it now.
        upgrading: An upgrade has begun, and has not finished.
        waiting: The files that are not yet embedded.
        faces: It looks for faces.
    """

    revision: str
    indexing: bool
    upgrading: bool
    waiting: int
    faces: bool


def timeline(library: OpenLibrary, count: int, after: str | None) -> Timeline:
    if not (cursor := re.fullmatch(r"([-\dT:]*|~)/(\d{1,18})", "~/0" if after is None else after)):
        raise InputError(f"{after!r} is no place in the timeline.", "Pass a page's `next`.")
    store, day, number = library.store, cursor[1], int(cursor[2])
    photos: list[PhotoInfo] = []
    with store.transaction() as db, recognising(library.folder, store) as recognition:
        dated = _ROWS.format("taken_at <= ?1 AND (taken_at < ?1 OR photo_id < ?2)")
        undated = _ROWS.format("taken_at IS NULL AND photo_id < ?")
        rows = chain(
            db.execute(dated, (day, number)), db.execute(undated, [INT64 if day else number])
        )
        for at, (taken_at, photo_id) in enumerate(pair for pair, _ in groupby(rows)):
            if len(photos) >= count or at >= count + _MOST_PASSED_OVER:
                return Timeline(photos, after)
            after = f"{taken_at or ''}/{photo_id}"
            file = file_on_disk(store.photos(photo_id))
            if file and file.capture.taken_at == taken_at:  # its copies may have other dates
                photos.append(_info(file, photo_id, recognition))
    return Timeline(photos, None)


def photo_info(library: OpenLibrary, key: str) -> PhotoInfo:
    store = library.store
    if not ((photo_id := store.id_of_key(key)) and (copies := store.photos(photo_id))):
        raise InputError("The library has no such photo.", "Search again.")
    # A path that now leads to other content is nothing that was indexed.
    if not (file := file_on_disk([c for c in copies if store.id_if_unchanged(c.path)])):
        raise InputError(
            f"{copies[0].path} has changed or gone since it was indexed.",
            "Plug its drive in, or run 'cookbook index'.",
        )
    with recognising(library.folder, store) as recognition:
        return _info(file, photo_id, recognition)


def activity(library: OpenLibrary) -> Activity:
    store, faces = library.store, faces_stamp(library.folder)
    # Dates and names change without the searchable vectors.
    revision = f"{store.setting('revision')}-{store.path.stat().st_mtime_ns}-{faces}"
    is_written, is_upgrading = is_being_written(library.folder), bool(store.setting("upgrade"))
    return Activity(revision, is_written, is_upgrading, store.count_waiting(), bool(faces))


def _info(file: Photo, photo_id: int, recognition: Recognition) -> PhotoInfo:
    facts = recognition.added_to(file, photo_id).capture
    looks = facts.kind, file.width, file.height
    when = facts.taken_at, facts.taken_at_source, facts.taken_until
    return PhotoInfo(
        file.key, Path(file.path), *looks, *when, file.place, [*facts.people], facts.camera
    )
