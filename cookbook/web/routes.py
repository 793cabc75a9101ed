"""What the page asks for. Each route is one call of `Library`, and takes ids, never paths."""

import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cookbook.core.errors import InputError
from cookbook.core.processes import usable_cores
from cookbook.core.text import printable
from cookbook.library import Library
from cookbook.photos.pages import LOOK

if TYPE_CHECKING:
    from cookbook.photos.browsing import PhotoInfo
    from cookbook.photos.faces.people import People

_STATIC = Path(__file__).with_name("static")
_SIDES = {"small": 400, "large": 2000}
_MOST_HITS, _MOST_IN_A_PAGE, _MOST_BYTES = 20_000, 2000, 65_536
_FIRST_HITS, _FACES_SHOWN = 30, 6
_OF_A_HIT = ("id", "kind", "second", "matches", "why", "taken_at", "place")


def make_app(library: Library) -> Starlette:
    """A route runs in a lane of threads, so that a screen of thumbnails holds no search up."""
    asking, drawing = anyio.CapacityLimiter(2), anyio.CapacityLimiter(usable_cores())

    def route(
        path: str,
        answer: Callable[[Library, Request], Any],
        lane: anyio.CapacityLimiter = asking,
        *,
        refusal: int = 400,
        method: str = "GET",
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                request.state.body = await _body(request) if method == "POST" else None
                async with lane:
                    if await request.is_disconnected():  # scrolled past, or typed over
                        return Response(status_code=408)
                    found = await anyio.to_thread.run_sync(answer, library, request)
            except InputError as error:
                return _json({"error": printable(error)}, refusal)
            return found if isinstance(found, Response) else _json(found)

        return Route(path, endpoint, methods=[method])

    return Starlette(
        routes=[
            route("/", lambda *_: FileResponse(_STATIC / "index.html")),
            route("/look.css", lambda *_: FileResponse(LOOK)),
            Mount("/static", StaticFiles(directory=_STATIC)),
            route("/api/activity", lambda library, _: library.activity().as_json()),
            route("/api/search", _search),
            route("/api/timeline", _timeline),
            route("/api/photos/{id}", _photo, refusal=404),
            route("/api/people", _people),
            route("/api/people", _change_people, method="POST"),
            route("/photos/{id}/original", _original, refusal=404),
            route("/photos/{id}/{size}", _picture, drawing, refusal=404),
            route("/faces/{id:int}", _portrait, drawing, refusal=404),
        ]
    )


def _search(library: Library, request: Request) -> dict[str, Any]:
    asked = request.query_params
    result = library.search(
        asked.get("q", ""),
        k := min(_number(request, "k", int) or _FIRST_HITS, _MOST_HITS),
        like=library.photo(asked["like"]).path if "like" in asked else None,
        without=asked.getlist("without"),
    )
    hits = [
        {key: getattr(hit, key) for key in _OF_A_HIT} | {"name": printable(hit.path.name)}
        for hit in result.hits
    ]
    return {
        "hits": hits,
        "total": result.total,
        "notes": result.notes,
        "parts": [part._asdict() | {"key": part.key} for part in result.parts],
        "more": len(hits) == k < _MOST_HITS,
    }


def _timeline(library: Library, request: Request) -> dict[str, Any]:
    count = min(_number(request, "count", int) or 120, _MOST_IN_A_PAGE)
    page = library.timeline(count, after=request.query_params.get("after"))
    return {"photos": [*map(_described, page.photos)], "next": page.next}


def _photo(library: Library, request: Request) -> dict[str, Any]:
    return _described(library.photo(request.path_params["id"]))


def _described(photo: "PhotoInfo") -> dict[str, Any]:
    return photo.as_json() | {"path": printable(photo.path), "name": printable(photo.path.name)}


def _picture(library: Library, request: Request) -> Response:
    if not (side := _SIDES.get(request.path_params["size"])):
        raise InputError("There is no such size.")
    photo, second = request.path_params["id"], _number(request, "second", float)
    # The id of a photo that waits to be embedded may become another's.
    kept = {} if photo.startswith("w") else {"Cache-Control": "private, max-age=3600"}
    return Response(library.thumbnail(photo, side, second=second), 200, kept, "image/jpeg")


def _original(library: Library, request: Request) -> Response:
    photo = library.photo(request.path_params["id"])
    kind = mimetypes.guess_type(f"file{photo.path.suffix}")[0] or "application/octet-stream"
    return FileResponse(photo.path, media_type=kind, filename=printable(photo.path.name))


def _portrait(library: Library, request: Request) -> Response:
    return Response(library.portrait(request.path_params["id"]), media_type="image/jpeg")


def _people(library: Library, request: Request) -> dict[str, Any]:
    found = library.people(hidden="hidden" in request.query_params, faces=_FACES_SHOWN)
    return _listed(found, _number(request, "count", int) or 120)


def _change_people(library: Library, request: Request) -> dict[str, Any]:
    match request.state.body:
        case {"action": "name", "id": int(person), "name": str(name)}:
            changed = library.name_person(person, name)
        case {"action": "merge", "ids": [_, _, *_] as ids}:
            changed = library.merge_people(*ids)
        case {"action": "hide", "ids": [_, *_] as ids, "hidden": bool(hidden)}:
            changed = library.hide_people(*ids, hidden=hidden)
        case _:
            raise InputError("This is no change that the page makes.")
    return _listed(changed, len(changed.people))


def _listed(found: "People", count: int) -> dict[str, Any]:
    people = [
        vars(person) | {"faces": [face.id for face in person.faces[:_FACES_SHOWN]]}
        for person in found.people[:count]
    ]
    return {"people": people, "more": len(found.people) > count}


def _number(request: Request, name: str, kind: Callable[[str], Any]) -> Any:
    try:
        return kind(request.query_params[name]) if name in request.query_params else None
    except ValueError as error:
        raise InputError(f"{name} is no number.") from error


async def _body(request: Request) -> object:
    raw = b""
    async for piece in request.stream():
        if len(raw := raw + piece) > _MOST_BYTES:
            raise InputError(f"A change may have {_MOST_BYTES:,} bytes.")
    try:
        return json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InputError("The change is not JSON.") from error


def _json(value: object, status: int = 200) -> Response:
    # As ASCII, since a name may hold bytes that are no text.
    return Response(json.dumps(value), status, media_type="application/json")
