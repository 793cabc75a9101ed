"""A search box with a slider for each weight, for JupyterLab."""

from functools import lru_cache
from html import escape

import ipywidgets

from cookbook.core.errors import InputError
from cookbook.search.hits import Answer
from cookbook.search.page import answer_html
from cookbook.search.searcher import Searcher


def search_box(searcher: Searcher, sentence: str, k: int) -> ipywidgets.Widget:
    """It answers once when made, and never waits for input, so papermill passes it by."""
    snapshot = searcher.bundle.snapshot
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
            results.value = answer_html(box.value, Answer(query, hits), snapshot.preprocessing)

    for control in (box, *sliders.values()):
        control.observe(refresh, "value")
    refresh()
    row = ipywidgets.HBox(list(sliders.values()), layout={"flex_flow": "row wrap"})
    return ipywidgets.VBox([box, row, results])
