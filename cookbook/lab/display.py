"""Tables, pictures and a search box for notebooks. HTML, so that a name in any script shows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path

import ipywidgets
from IPython.display import HTML

from cookbook.core.display import Table
from cookbook.core.errors import InputError
from cookbook.photos.search.result import SearchResult, answer_html, photo_figure, photo_grid
from cookbook.photos.search.searcher import Searcher


def table(rows: Mapping[str, Mapping[str, object]], align: str = "right") -> HTML:
    """Show named rows of named cells."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [(name, *(row.get(column, "") for column in columns)) for name, row in rows.items()]
    return HTML(Table(cells, ["", *(name.replace("_", " ") for name in columns)]).as_html(align))


def show_answer(title: str, answer: SearchResult) -> HTML:
    return HTML(answer_html(title, answer))


def show_photos(title: str, paths: Sequence[Path], notes: Sequence[str] | None = None) -> HTML:
    figures = (
        photo_figure(path, f"<b>{escape(note)}</b>")
        for path, note in zip(paths, notes or [""] * len(paths), strict=True)
    )
    return HTML(photo_grid(title, figures))


def search_box(searcher: Searcher, sentence: str, k: int) -> ipywidgets.Widget:
    """Make a search widget. It answers once and never waits, so it is safe under papermill."""
    snapshot = searcher.bundle.search_snapshot
    box = ipywidgets.Text(
        sentence,
        description="Search",
        placeholder="what, when, where and who; then Enter",
        continuous_update=False,
        layout={"width": "95%"},
    )
    top = max(1.0, *dict(snapshot.ranking.weights).values())
    sliders = {
        name: ipywidgets.FloatSlider(
            weight,
            min=min(weight, top / 100) if name == "semantic" else 0,
            max=top,
            step=top / 100,
            description=name,
            continuous_update=False,
        )
        for name, weight in snapshot.ranking.weights
    }
    results = ipywidgets.HTML()
    embed = lru_cache(maxsize=1)(searcher.embed)  # moving a slider runs no model

    def refresh(_: object = None) -> None:
        weights = snapshot.ranking.weights.changed(**{n: s.value for n, s in sliders.items()})
        try:
            query = searcher.read(box.value)
            hits = searcher.rank(query, embed(query), k, snapshot.ranking.changed(weights=weights))
        except InputError as error:
            results.value = escape(str(error))
        else:
            results.value = answer_html(box.value, SearchResult(query, hits))

    for control in (box, *sliders.values()):
        control.observe(refresh, "value")
    refresh()
    row = ipywidgets.HBox(list(sliders.values()), layout={"flex_flow": "row wrap"})
    return ipywidgets.VBox([box, row, results])
