"""What owners wrote: each distinct text once, with SQLite's full-text index over them."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cookbook.core.text import name_key, printable
from cookbook.inputs.capture import Label, LabelKind
from cookbook.photos.library.database import Database, Ids

_MATCHING = "words CROSS JOIN labels ON labels.id = words.rowid"


class Labelled(NamedTuple):
    """The photos with some words, and the labels that hold those."""

    own: Ids  # in a label of their own
    by_folder: Ids
    labels: Ids


def paths_under(root: Path | bytes | None) -> tuple[bytes, bytes]:
    """Return the bounds of the paths under a folder. LIKE would give % and _ a meaning."""
    folder = os.fsencode(root or "").rstrip(b"/")
    return folder + b"/", folder + b"0"


def put_labels(database: Database, path: bytes, photo_id: int, labels: Iterable[Label]) -> None:
    """Replace a file's labels. Each folder above it has one label, for all that lies under it."""
    with database.transaction(write=True) as db:

        def stored(kind: str, text: str, folder: bytes = b"") -> int | None:
            query = "SELECT id FROM labels WHERE folder = ? AND kind = ? AND text = ?"
            found: int | None = database.value(query, folder, kind, text)
            return found

        def add(kind: str, text: str, folder: bytes = b"") -> int | None:
            row = (kind, text, folder, name_key(text))
            number = db.execute("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            db.execute("INSERT INTO words (rowid, key) VALUES (?, ?)", (number, row[3]))
            return number

        db.execute("DELETE FROM file_labels WHERE path = ?", [path])
        for kind, text in dict.fromkeys((label.kind, printable(label.text)) for label in labels):
            number = stored(kind, text) or add(kind, text)
            db.execute("INSERT INTO file_labels VALUES (?, ?, ?)", (path, number, photo_id))
        for folder in _folders_above(path):
            name = printable(os.fsdecode(folder.rpartition(b"/")[2]))
            if stored("folder", name, folder):
                break
            add("folder", name, folder)


def drop_unused_labels(database: Database) -> None:
    with database.transaction(write=True) as db:
        db.execute(
            "DELETE FROM labels WHERE folder = x'' AND id NOT IN (SELECT label_id FROM file_labels)"
        )
        for number, folder in db.execute(
            "SELECT id, folder FROM labels WHERE folder > x''"
        ).fetchall():
            if not database.value(
                "SELECT 1 FROM files WHERE path > ? AND path < ?", *paths_under(folder)
            ):
                db.execute("DELETE FROM labels WHERE id = ?", [number])
        db.execute("DELETE FROM cameras WHERE NOT EXISTS (SELECT 1 FROM files WHERE camera = name)")
        db.execute("INSERT INTO words (words) VALUES ('rebuild')")


class LabelFinder:
    def __init__(self, database: Database) -> None:
        self._database = database
        roots = [path for (path,) in database.rows("SELECT path FROM roots")]
        if not roots:  # a migrated library, whose folders were not recorded
            ends = (database.value(f"SELECT {end}(path) FROM files") for end in ("min", "max"))
            roots = [os.path.commonpath([path for path in ends if path] or [b"/"])]
        # "/home/anna" lies above every photo, and says nothing of any.
        known = set(roots)
        tops = (root for root in roots if known.isdisjoint(_folders_above(root)))
        self._above = {folder for root in tops for folder in _folders_above(root)}

    def find(self, phrases: Sequence[str], kinds: Sequence[LabelKind] = ()) -> Labelled:
        """Look for labels, of some kinds or of any, that hold all these `name_key` phrases."""
        database, nothing = self._database, np.empty(0, np.int64)
        where = "words MATCH ? AND (? = '[]' OR kind IN (SELECT value FROM json_each(?2)))"
        given = " ".join(f'"{phrase}"' for phrase in phrases), json.dumps(kinds)
        if not len(labels := database.ids("id", f"{_MATCHING} WHERE {where}", *given)):
            return Labelled(nothing, nothing, nothing)
        listed = json.dumps(labels.tolist())
        source = "json_each(?) CROSS JOIN file_labels ON label_id = value"
        query = """SELECT folder FROM json_each(?) CROSS JOIN labels ON labels.id = value
            WHERE folder > x''"""
        inside = [
            database.ids(
                "photo_id",
                "files WHERE path > ? AND path < ? AND NOT missing",
                *paths_under(folder),
            )
            for (folder,) in database.rows(query, listed)
            if folder not in self._above
        ]
        return Labelled(
            database.ids("photo_id", source, listed), np.concatenate([nothing, *inside]), labels
        )

    def of_files(self, paths: Iterable[str]) -> dict[int, Label]:
        """Return some files' labels by id, with those of their folders."""
        rows = []
        for path in map(os.fsencode, paths):
            query = "SELECT id, kind, text FROM labels"
            rows += self._database.rows(
                f"{query} JOIN file_labels ON label_id = id WHERE path = ?", path
            )
            for folder in _folders_above(path):
                if folder not in self._above:
                    rows += self._database.rows(f"{query} WHERE folder = ?", folder)
        return {number: Label(kind, text) for number, kind, text in rows}


def _folders_above(path: bytes) -> list[bytes]:
    """The nearest first."""
    folders = []
    while path := path.rpartition(b"/")[0]:
        folders.append(path)
    return folders
