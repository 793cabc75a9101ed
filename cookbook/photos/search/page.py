"""A search's result as HTML, which needs no other file, no script and no network."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from PIL import Image

from cookbook.core.errors import InputError
from cookbook.core.processes import parallel_map
from cookbook.core.text import html_text
from cookbook.inputs.media import load_medium
from cookbook.inputs.preprocessing import make_preprocessing
from cookbook.photos.search.hits import Hit
from cookbook.photos.search.parsing.query import Query

_SIDE = 360  # pixels, for a sharp picture in a box of half that size
_COLORS = {
    "semantic": "#4477aa",
    "time": "#ee7733",
    "location": "#228833",
    "people": "#aa3377",
    "words": "#66ccee",
    "freshness": "#999999",
}
# Under one class, so that it can stand in a notebook too.
_STYLE = """<style>
.cookbook { font: 13px/1.4 system-ui, sans-serif; overflow-wrap: anywhere }
.cookbook .title { font-size: 1.4em; font-weight: 600; margin: 0 0 .4em }
.cookbook p { margin: .3em 0 }
.cookbook .part { border: 1px solid #8886; border-radius: 1em; padding: .1em .7em;
  margin: 0 .3em .3em 0; display: inline-block }
.cookbook .note { border-left: 3px solid #ee7733; padding-left: .6em }
.cookbook .grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(160px, 1fr));
  gap: 14px; margin: .8em 0 }
.cookbook figure { margin: 0; text-align: left }
.cookbook .frame { display: flex; align-items: center; justify-content: center; height: 150px;
  background: #8882; border-radius: 4px; color: inherit }
.cookbook .frame img { max-width: 100%; max-height: 150px; margin: 0 }
.cookbook .miss .frame { opacity: .5 }
.cookbook .bar { display: flex; height: 6px; margin: 5px 0; background: #8882 }
.cookbook .key { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 .8em }
.cookbook small { display: block; opacity: .75 }
</style>"""


class Answer(Protocol):
    """What a page shows of a `SearchResult`."""

    @property
    def query(self) -> Query: ...
    @property
    def hits(self) -> list[Hit]: ...
    @property
    def total(self) -> int: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def summary(self) -> str: ...


def answer_page(title: str, answer: Answer) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f'<title>{html_text(title)}</title></head><body style="margin:1.5em">'
        f"{answer_html(title, answer, links=True)}</body></html>\n"
    )


def answer_html(title: str, answer: Answer, *, links: bool = False) -> str:
    hits = answer.hits
    longest = max((sum(max(share, 0) for share in hit.signals.values()) for hit in hits), default=0)

    def figure(hit: Hit) -> str:
        caption = _caption(hit, longest or 1)
        return photo_figure(hit.path, caption, link=links, dim=not hit.matches, second=hit.second)

    parts = "".join(
        f'<span class="part">{kind}: <b>{html_text(said)}</b></span>'
        for kind, said in answer.query.described().items()
    )
    keys = "".join(
        f'<span class="key" style="background:{color}"></span>{name}'
        for name, color in _COLORS.items()
        if any(hit.signals[name] > 0 for hit in hits)
    )
    head = [f"<p>Read as {parts}</p>" if answer.query.has_conditions else ""]
    head += [f"<p>{answer.summary}</p>" if answer.total else ""]
    head += [f'<p class="note">{html_text(note)}</p>' for note in answer.notes]
    head += [f"<p>Shares of the score:{keys}</p>" if keys else ""]
    return photo_grid(title, parallel_map(figure, hits), head)


def photo_grid(title: str, figures: Iterable[str], head: Sequence[str] = ()) -> str:
    return (
        f'{_STYLE}<div class="cookbook"><p class="title">{html_text(title)}</p>{"".join(head)}'
        f'<div class="grid">{"".join(figures)}</div></div>'
    )


def photo_figure(
    path: Path,
    caption_html: str,
    *,
    link: bool = False,
    dim: bool = False,
    second: float | None = None,
) -> str:
    try:
        picture = f'<img alt="{html_text(path.name)}" src="{_thumbnail(path, second)}">'
    except InputError:
        picture = "changed since indexing"
    target = f' href="{html_text(path.absolute().as_uri())}"' if link else ""
    return (
        f'<figure class="{"miss" if dim else "match"}"><a class="frame"{target}>{picture}</a>'
        f"<figcaption>{caption_html}<small>{html_text(path.name)}</small></figcaption></figure>"
    )


def _caption(hit: Hit, longest: float) -> str:
    bar = "".join(
        f'<span title="{name} {share:.3f}" '
        f'style="width:{100 * share / longest:.1f}%;background:{_COLORS[name]}"></span>'
        for name, share in hit.signals.items()
        if share > 0
    )
    capture = hit.photo.capture
    day = "" if capture.taken_at_source == "mtime" else (capture.taken_at or "")[:10]
    if until := capture.taken_until:  # a month, or a year
        day = day[:7] if until.startswith(day[:7]) else day[:4]
    known = " · ".join(filter(None, (day, hit.photo.place, ", ".join(capture.people))))
    return (
        f'<div class="bar">{bar}</div><b>{hit.score:.2f}</b> '
        f'<span class="why">{html_text(", ".join(hit.why))}</span><small>{html_text(known)}</small>'
    )


def _thumbnail(path: Path, second: float | None) -> str:
    square = {"width": _SIDE, "height": _SIDE, "decode": "reduced", "filter": "bicubic"}
    decoded = load_medium(path, make_preprocessing(**square, mean=(0, 0, 0), std=(1, 1, 1)), second)
    width, height = (max(round(_SIDE * side / max(decoded.size)), 1) for side in decoded.size)
    jpeg = io.BytesIO()
    Image.fromarray(decoded.pixels).resize((width, height)).save(jpeg, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
