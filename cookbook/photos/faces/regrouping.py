"""From stored faces to people. What the owner decided, and what their tags say, bind the groups."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cookbook.bundle.face_settings import Matching
from cookbook.photos.faces.store import IN_USE, FaceStore
from cookbook.photos.faces.tags import paired
from cookbook.vectors.embeddings import Floats

_SAME_BOX = 0.4  # the IoU of one face under two detectors
_SAME_SHOT = 0.4  # of the distance for a group: no two photos of a person are so near
_LEAST_HINTS = 2


class _Face(NamedTuple):
    id: int
    person: int | None
    pinned: bool
    tag: str | None
    width: float


def stored_vectors(store: FaceStore, ids: list[int], matching: Matching) -> Floats:
    """Return the vectors of these faces, as `matching` compares them."""
    query = "SELECT vector FROM json_each(?) CROSS JOIN vectors ON vectors.id = value"
    data = bytearray()
    with store.transaction() as db:
        for (blob,) in db.execute(query, [json.dumps(ids)]):
            data += blob
    vectors: Floats = np.frombuffer(data, "<f4").reshape(len(ids), -1 if ids else 0)
    if matching.metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def regroup(
    store: FaceStore, matching: Matching, retagged: Collection[int] = (), *, whole: bool = False
) -> None:
    """Give each new face a person. With `whole`, all faces that are not pinned are grouped anew."""
    with store.transaction(write=True) as db:
        heirs = _inherit(store, matching)
        query = f"SELECT id, person, pinned, tag, x1 - x0 FROM faces WHERE {IN_USE} ORDER BY id"
        faces = [_Face(*row) for row in db.execute(query)]
        shaken = {face.person for face in faces if face.id in retagged} | {None}
        loose = {
            f.id for f in faces if not f.pinned and (whole or f.person in shaken or f.id in heirs)
        }
        pool = [f for f in faces if f.width >= matching.least_width or f.tag or f.pinned]
        alone = loose.difference(face.id for face in pool)
        groups = [*_groups(store, pool, loose, matching), *([f] for f in faces if f.id in alone)]
        _assign(store, groups, loose)
        store.drop_empty_people()
        name_by_tags(store)


def _groups(
    store: FaceStore, faces: list[_Face], loose: set[int], matching: Matching
) -> list[list[_Face]]:
    from cookbook.photos.faces.grouping import group_faces  # faiss is slow to import

    people = store.rows("SELECT id, name, tag, decided FROM people ORDER BY decided, id DESC")
    held = {face.person for face in faces if face.id not in loose}
    called = {each: row[0] for row in people if row[0] in held for each in row[1:3] if each}
    known = {person: (person * decided, name) for person, name, _, decided in people}
    numbers: dict[object, int] = {None: 0}

    def number(key: object) -> int:
        return numbers.setdefault(key, len(numbers))

    start, identities = [], []
    for face in faces:
        person = called.get(face.tag) if face.id in loose else face.person
        decided, name = known[person] if person else (0, None)
        start.append(number(person or face.tag or -face.id))
        identities.append((decided, number(name or face.tag)))
    vectors = stored_vectors(store, [face.id for face in faces], matching)
    is_new = np.array([face.id in loose for face in faces], bool)
    found = group_faces(vectors, matching.same_group, np.array(start), np.array(identities), is_new)
    groups = defaultdict(list)
    for face, group in zip(faces, found.tolist(), strict=True):
        groups[group].append(face)
    return list(groups.values())


def _assign(store: FaceStore, groups: list[list[_Face]], loose: set[int]) -> None:
    """Keep the id of a pinned face, or else the one that most faces had, where it is free."""
    taken = {person for (person,) in store.rows("SELECT id FROM people WHERE decided")}
    # A group with a face that stayed has the first claim to that face's id.
    ordered = sorted(groups, key=lambda g: (all(f.id in loose for f in g), -len(g), g[0].id))
    with store.transaction(write=True) as db:
        for group in ordered:
            earlier = Counter(face.person for face in group if face.person).most_common()
            free = (person for person, _ in earlier if person not in taken)
            person = next((face.person for face in group if face.pinned), None) or next(free, None)
            taken.add(person := person or db.execute("INSERT INTO people DEFAULT VALUES").lastrowid)
            moved = ((person, face.id) for face in group if face.person != person)
            db.executemany("UPDATE faces SET person = ? WHERE id = ?", moved)


def name_by_tags(store: FaceStore) -> None:
    """Call each person as most of their tags do, or without tags as their photos agree."""
    query = f"SELECT person, tag, hint FROM faces WHERE coalesce(tag, hint) NOT NULL AND {IN_USE}"
    votes: dict[int, tuple[Counter[str], ...]] = defaultdict(lambda: (Counter(), Counter()))
    for person, tag, hint in store.rows(query):
        votes[person][tag is None][tag or hint] += 1
    names: dict[int, str | None] = {}
    for person, (tags, hints) in votes.items():
        ((name, count),) = (tags or hints).most_common(1)
        if tags or (count >= _LEAST_HINTS and 2 * count > hints.total()):
            names[person] = name
    with store.transaction(write=True) as db:
        for person, tag in db.execute("SELECT id, tag FROM people").fetchall():
            if tag != names.get(person):
                db.execute("UPDATE people SET tag = ? WHERE id = ?", (names.get(person), person))


def _inherit(store: FaceStore, matching: Matching) -> Collection[int]:
    """Hand decisions on to the faces that another bundle, or an edit of a photo, has replaced."""
    heirs: dict[int, int] = {}
    rescanned = f"NOT {IN_USE} AND digest IN (SELECT digest FROM scans WHERE {IN_USE})"
    if is_settled := not store.setting("upgrade"):
        for (digest,) in store.rows(f"SELECT DISTINCT digest FROM faces WHERE {rescanned}"):
            query = "SELECT id, x0, y0, x1, y1 FROM faces WHERE digest = ? AND"
            new, old = (
                {row[0]: row[1:] for row in store.rows(f"{query} {which}", digest)}
                for which in (f"{IN_USE} AND person IS NULL", f"NOT {IN_USE} AND person")
            )
            heirs |= paired(new, old, _SAME_BOX)
    edited = f"""SELECT new.id, old.id FROM faces new
        JOIN scans now USING (version, digest) JOIN scans earlier USING (path, version)
        JOIN faces old ON (old.digest, old.version) = (earlier.digest, new.version)
        WHERE new.person IS NULL AND old.pinned AND new.{IN_USE}"""
    for pair in store.rows(edited):
        a, b = stored_vectors(store, list(pair), matching)
        if np.linalg.norm(a - b) <= _SAME_SHOT * matching.same_group:
            heirs.setdefault(*pair)
    with store.transaction(write=True) as db:
        db.executemany(
            """UPDATE faces SET (person, pinned) = (SELECT person, pinned FROM faces WHERE id = ?2)
            WHERE id = ?1""",
            heirs.items(),
        )
        if is_settled:
            store.remove_faces(rescanned)
            db.execute(f"DELETE FROM scans WHERE {rescanned}")
    return heirs
