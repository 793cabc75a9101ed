"""An answer as HTML that needs no other file, no script and no network."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from cookbook.core.errors import InputError
from cookbook.core.parallel import parallel_map
from cookbook.core.snapshot import Preprocessing
from cookbook.core.text import printable
from cookbook.inputs.photos import load_photo
from cookbook.search.hits import Answer, Hit

MOST_HITS = 500
_SIDE = 360  # pixels, for a sharp picture in a box of half that size
_COLORS = {
    "semantic": "#4477aa",
    "time": "#ee7733",
    "location": "#228833",
    "people": "#aa3377",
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


def answer_page(title: str, answer: Answer, recipe: Preprocessing) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f'<title>{_text(title)}</title></head><body style="margin:1.5em">'
        f"{answer_html(title, answer, recipe, links=True)}</body></html>\n"
    )


def answer_html(title: str, answer: Answer, recipe: Preprocessing, *, links: bool = False) -> str:
    hits = answer.hits
    longest = max((sum(max(share, 0) for share in hit.signals.values()) for hit in hits), default=0)

    def figure(hit: Hit) -> str:
        caption = _caption(hit, longest or 1)
        return photo_figure(Path(hit.photo.path), caption, recipe, link=links, dim=not hit.is_match)

    parts = "".join(
        f'<span class="part">{kind}: <b>{_text(said)}</b></span>'
        for kind, said in answer.query.described().items()
    )
    keys = "".join(
        f'<span class="key" style="background:{color}"></span>{name}'
        for name, color in _COLORS.items()
        if any(hit.signals[name] > 0 for hit in hits)
    )
    head = [f"<p>Read as {parts}</p>" if answer.query.has_conditions else ""]
    head += [f'<p class="note">{_text(note)}</p>' for note in answer.notes]
    head += [f"<p>Shares of the score:{keys}</p>" if keys else ""]
    return photo_grid(title, parallel_map(figure, hits), head)


def photo_grid(title: str, figures: Iterable[str], head: Sequence[str] = ()) -> str:
    return (
        f'{_STYLE}<div class="cookbook"><p class="title">{_text(title)}</p>{"".join(head)}'
        f'<div class="grid">{"".join(figures)}</div></div>'
    )


def photo_figure(
    path: Path, caption_html: str, recipe: Preprocessing, *, link: bool = False, dim: bool = False
) -> str:
    try:
        picture = f'<img alt="{_text(path.name)}" src="{_thumbnail(path, recipe)}">'
    except InputError:
        picture = "changed since indexing"
    target = f' href="{escape(path.absolute().as_uri())}"' if link else ""
    return (
        f'<figure class="{"miss" if dim else "match"}"><a class="frame"{target}>{picture}</a>'
        f"<figcaption>{caption_html}<small>{_text(path.name)}</small></figcaption></figure>"
    )


def _caption(hit: Hit, longest: float) -> str:
    bar = "".join(
        f'<span title="{name} {share:.3f}" '
        f'style="width:{100 * share / longest:.1f}%;background:{_COLORS[name]}"></span>'
        for name, share in hit.signals.items()
        if share > 0
    )
    capture = hit.photo.capture
    day = capture.taken_at[:10] if capture.taken_at and capture.taken_at_source != "mtime" else ""
    known = " · ".join(filter(None, (day, hit.photo.place, ", ".join(capture.people))))
    return (
        f'<div class="bar">{bar}</div><b>{hit.score:.2f}</b> '
        f'<span class="why">{_text(", ".join(hit.why))}</span><small>{_text(known)}</small>'
    )


def _thumbnail(path: Path, recipe: Preprocessing) -> str:
    whole = {"resize": "squash", "shorter_side": None, "decode": "reduced", "filter": "bicubic"}
    square = recipe.changed(width=_SIDE, height=_SIDE, **whole)
    decoded = load_photo(path, square)
    width, height = (max(round(_SIDE * side / max(decoded.size)), 1) for side in decoded.size)
    jpeg = io.BytesIO()
    Image.fromarray(decoded.pixels).resize((width, height)).save(jpeg, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _text(text: str) -> str:
    return escape(printable(text))
