"""The people of a library, as a list and as a sheet of their faces."""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cookbook.core.display import Blocks, Report, Table
from cookbook.core.text import counted, html_text
from cookbook.photos.faces.store import IN_USE, LISTED, FaceStore, opened_faces
from cookbook.photos.library.store import Store
from cookbook.photos.pages import inline, styled

_PEOPLE_ON_A_SHEET, _FACES_IN_A_ROW = 500, 12


@dataclass(frozen=True)
class Appearance:
    """One face of a person.

    Attributes:
        id: For `Library.portrait`.
        path: Its photo.
        box: Its left, top, right and bottom, in the photo's pixels as displayed.
    """

    id: int
    path: Path
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class Person:
    """A group of faces.

    Attributes:
        id: Its number, which is never another group's.
        name: As you gave it, or else as the photos' tags have it. Or None.
        hidden: It is left out of lists and searches.
        count: How many faces it has.
        faces: A list of `Appearance`, the surest first.
    """

    id: int
    name: str | None
    hidden: bool
    count: int
    faces: list[Appearance]

    @property
    def title(self) -> str:
        return (self.name or "No name") + (" (hidden)" if self.hidden else "")


@dataclass(frozen=True)
class People(Report):
    """The groups of a library's faces. In Jupyter it shows as a sheet of them.

    Attributes:
        people: A list of `Person`: those with a name first, and then by their number of faces.
    """

    people: list[Person]
    library: Path = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        def faces(person: Person) -> list[dict[str, Any]]:
            return [{"path": str(face.path), "box": list(face.box)} for face in person.faces]

        return {"people": [vars(person) | {"faces": faces(person)} for person in self.people]}

    def blocks(self) -> Blocks:
        shown = [each for each in self.people if each.name or each.hidden or each.count > 1]
        shown = shown or self.people
        rows = [(p.id, p.title, p.count, p.faces[0].path) for p in shown]
        yield Table(rows, ("id", "name", "faces", "such as")) if rows else "There are no people."
        if once := len(self.people) - len(shown):
            yield f"{counted(once, 'face')} more like no other. --html and --json show those too."

    def _repr_html_(self) -> str:
        shown, rest = self.people[:_PEOPLE_ON_A_SHEET], self.people[_PEOPLE_ON_A_SHEET:]
        with opened_faces(self.library) as store:
            rows = "".join(_row(store, person) for person in shown)
        more = f"<p>And {counted(len(rest), 'smaller group')}.</p>" if rest else ""
        return styled("People", f'<div class="people">{rows}</div>{more}')


def list_people(
    library: Store, store: FaceStore, *, hidden: bool, most: int | None, only: Collection[int] = ()
) -> People:
    """List the faces of the photos that were on disk at the last `index`."""
    where, values = (f"person {LISTED}", [json.dumps(list(only))]) if only else ("person", [])
    with store.transaction():
        named = store.rows("SELECT id, coalesce(name, tag), hidden FROM people")
        query = f"""SELECT person, digest, id, x0, y0, x1, y1 FROM faces
            WHERE {where} AND {IN_USE} ORDER BY score DESC"""
        rows = store.rows(query, *values)
    query = """SELECT digest, min(files.path) FROM json_each(?) CROSS JOIN photos ON digest = value
        CROSS JOIN files ON photo_id = photos.id WHERE NOT missing GROUP BY digest"""
    paths = dict(library.rows(query, json.dumps(list({row[1] for row in rows}))))
    faces = defaultdict(list)
    for row in rows:
        if row[1] in paths:
            faces[row[0]].append(row)

    def shown(person: int) -> list[Appearance]:
        return [
            Appearance(r[2], Path(os.fsdecode(paths[r[1]])), r[3:]) for r in faces[person][:most]
        ]

    people = [
        Person(person, name, bool(is_hidden), len(faces[person]), shown(person))
        for person, name, is_hidden in named
        if person in faces and (hidden or not is_hidden)
    ]
    people.sort(key=lambda person: (person.name is None, -person.count, person.id))
    return People(people, library.path.parent)


def portrait_of(store: FaceStore, face: int) -> bytes | None:
    jpeg: bytes | None = store.value("SELECT jpeg FROM portraits WHERE id = ?", face)
    return jpeg


def _row(store: FaceStore, person: Person) -> str:
    def picture(face: Appearance) -> str:
        source = inline(portrait_of(store, face.id) or b"")
        name = html_text(face.path.name)
        return f'<img alt="{name}" title="{name}" src="{source}">'

    # Spread from the surest to the least sure, where a stranger is likeliest.
    step = -(-len(person.faces) // _FACES_IN_A_ROW)
    pictures = "".join(map(picture, person.faces[::step]))
    caption = f"<b>{person.id}</b> {html_text(person.title)}, {counted(person.count, 'face')}"
    return f"<figure><figcaption>{caption}</figcaption>{pictures}</figure>"
