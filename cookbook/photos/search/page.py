"""A search's result as HTML, which needs no other file, no script and no network."""

from typing import Protocol

from cookbook.core.processes import parallel_map
from cookbook.core.text import html_text
from cookbook.photos.pages import photo_figure, photo_grid
from cookbook.photos.search.hits import Hit
from cookbook.photos.search.parsing.query import Query

_COLORS = {
    "semantic": "#4477aa",
    "time": "#ee7733",
    "location": "#228833",
    "people": "#aa3377",
    "words": "#66ccee",
    "freshness": "#999999",
}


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
