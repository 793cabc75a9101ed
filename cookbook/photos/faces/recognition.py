"""What a search asks of the face data: the names, and the photos that show each."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from cookbook.photos.faces.store import IN_USE, FaceStore, has_faces, opened_faces
from cookbook.photos.library.database import Database, Ids
from cookbook.photos.library.store import Photo

_SHOWN = f"NOT hidden AND faces.{IN_USE}"


class Recognition:
    """Without face data, it knows nobody."""

    def __init__(self, library: Database, faces: FaceStore | None = None) -> None:
        self._library, self._faces = library, faces

    def __bool__(self) -> bool:
        return self._faces is not None

    def names(self) -> list[str]:
        return self._texts(
            "coalesce(name, tag) FROM people WHERE NOT hidden AND coalesce(name, tag) > ''"
        )

    def showing(self, name: str) -> Ids:
        digests = self._texts(
            f"""digest FROM people CROSS JOIN faces ON person = people.id
            WHERE coalesce(name, people.tag) = ? AND {_SHOWN}""",
            name,
        )
        if not digests:
            return np.empty(0, np.int64)
        source = "json_each(?) CROSS JOIN photos ON digest = value"
        return self._library.ids("photos.id", source, json.dumps(digests))

    def added_to(self, photo: Photo, photo_id: int) -> Photo:
        """Return the photo with those who are recognised in it among its people."""
        if not self._faces:
            return photo
        names = self._texts(
            f"""coalesce(name, people.tag) FROM faces CROSS JOIN people ON person = people.id
            WHERE digest = ? AND coalesce(name, people.tag) > '' AND {_SHOWN}""",
            self._library.value("SELECT digest FROM photos WHERE id = ?", photo_id),
        )
        return replace(photo, capture=photo.capture.with_people(tuple(names)))

    def _texts(self, query: str, *values: object) -> list[str]:
        rows = self._faces.rows(f"SELECT DISTINCT {query}", *values) if self._faces else []
        return [text for (text,) in rows]


@contextmanager
def recognising(folder: Path, library: Database) -> Iterator[Recognition]:
    if not has_faces(folder):
        yield Recognition(library)
        return
    with opened_faces(folder) as faces:
        yield Recognition(library, faces)
