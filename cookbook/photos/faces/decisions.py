"""What the owner says of people. Each decision pins the faces that it was about."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from cookbook.bundle.face_settings import Matching
from cookbook.core.errors import InputError
from cookbook.inputs.capture import INT64
from cookbook.inputs.xmp import tidy_names
from cookbook.photos.faces.regrouping import name_by_tags, stored_vectors
from cookbook.photos.faces.store import IN_USE, LISTED, FaceStore
from cookbook.photos.library.store import Store


def name_person(store: FaceStore, person: int, name: str) -> None:
    tidy = tidy_names([name]) if isinstance(name, str) else ()
    is_usable = tidy and tidy[0].isprintable() and any(map(str.isalnum, tidy[0]))
    if not is_usable and name != "":
        fix = "Give 1 to 200 characters with a letter, or '' to take the name away."
        raise InputError(f"{str(name)[:40]!r} is no name for a person.", fix)
    _decide(store, person)
    store.rows("UPDATE people SET name = ? WHERE id = ?", tidy[0] if tidy else None, person)


def hide_person(store: FaceStore, person: int, *, hidden: bool) -> None:
    _decide(store, person)
    store.rows("UPDATE people SET hidden = ? WHERE id = ?", hidden, person)


def merge_people(store: FaceStore, people: Sequence[int]) -> None:
    """The first keeps its id, and takes the first name that any has."""
    for person in people:
        _decide(store, person)
    if len(set(people)) < 2:
        raise InputError("Merging takes two people or more.", "Give the id of each.")
    names = (store.value("SELECT name FROM people WHERE id = ?", person) for person in people)
    store.rows(
        "UPDATE people SET name = ? WHERE id = ?", next(filter(None, names), None), people[0]
    )
    store.rows(f"UPDATE faces SET person = ? WHERE person {LISTED}", people[0], json.dumps(people))
    store.drop_empty_people()
    name_by_tags(store)


def split_person(
    store: FaceStore, library: Store, person: int, photos: Sequence[Path], matching: Matching
) -> int:
    """Make a new person of the faces in these photos, or else of those least like the rest."""
    _decide(store, person)
    faces = dict(store.rows(f"SELECT id, digest FROM faces WHERE person = ? AND {IN_USE}", person))
    leaving: list[int] = []
    for photo in photos:
        query = "SELECT digest FROM files JOIN photos ON id = photo_id WHERE path IN (?, ?)"
        digest = library.value(query, *map(os.fsencode, (photo.absolute(), photo.resolve())))
        if not (shown := [face for face in faces if faces[face] == digest]):
            fix = "'cookbook people --json' lists their photos."
            raise InputError(f"Person {person} is not in {photo}.", fix)
        leaving += shown
    if not photos and len(faces) > 1:
        from cookbook.photos.faces.grouping import halves

        is_leaving = halves(stored_vectors(store, list(faces), matching))
        leaving = [face for face, leaves in zip(faces, is_leaving, strict=True) if leaves]
    if not 0 < len(set(leaving)) < len(faces):
        raise InputError(
            f"That would leave person {person} no face.", "Rename or hide them instead."
        )
    with store.transaction(write=True) as db:
        new = db.execute("INSERT INTO people (decided) VALUES (1)").lastrowid
        db.execute(f"UPDATE faces SET person = ? WHERE id {LISTED}", (new, json.dumps(leaving)))
    name_by_tags(store)
    assert new
    return new


def _decide(store: FaceStore, person: int) -> None:
    is_id = type(person) is int and 0 < person <= INT64
    if not (is_id and store.value("SELECT 1 FROM people WHERE id = ?", person)):
        raise InputError(f"There is no person {person!r}.", "'cookbook people' lists their ids.")
    store.rows("UPDATE people SET decided = 1 WHERE id = ?", person)
    store.rows("UPDATE faces SET pinned = 1 WHERE person = ? AND NOT pinned", person)
