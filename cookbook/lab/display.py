"""Tables, photos and controls for notebooks. HTML, so that a name in any script shows."""

import base64
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.display import HTML, Image, display

from cookbook.core.display import Table
from cookbook.core.errors import InputError
from cookbook.core.files import PathLike, to_path
from cookbook.photos.library.facts import MonthDay
from cookbook.photos.pages import photo_figure, photo_grid
from cookbook.photos.search.page import answer_html
from cookbook.photos.search.searcher import Searcher
from cookbook.resolve import load

_WIDGET = "application/vnd.jupyter.widget-view+json"


def table(rows: Mapping[Any, Mapping[Any, object]], align: str = "right") -> HTML:
    """Show a dict of rows, each a dict of cells. Every cell is text, never markup."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    cells = [(name, *(row.get(column, "") for column in columns)) for name, row in rows.items()]
    return HTML(Table(cells, ["", *columns]).as_html(align))


def show_photos(title: str, paths: Sequence[Path], notes: Sequence[str] | None = None) -> HTML:
    """Show photos side by side, each with a note."""
    figures = (
        photo_figure(path, f"<b>{escape(note)}</b>")
        for path, note in zip(paths, notes or [""] * len(paths), strict=True)
    )
    return HTML(photo_grid(title, figures))


def control(answer: Callable[..., Any], **choices: Sequence[Any]) -> None:
    """Show a slider for each keyword's choices, and under them what `answer` returns for them.

    A slider starts at its parameter's default, or else in the middle. `answer` returns text, or
    what a function for showing does. Nothing waits, and without a kernel the first answer shows.
    """
    parameters, sliders = inspect.signature(answer).parameters, {}
    for name, values in choices.items():
        options, default = list(dict.fromkeys(values)), parameters[name].default
        sliders[name] = ipywidgets.SelectionSlider(
            options=[(str(value), value) for value in options],
            value=default if default in options else options[len(options) // 2],
            description=name.replace("_", " "),
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "28em"},
        )

    def render() -> str:
        return _as_html(answer(**{name: slider.value for name, slider in sliders.items()}))

    _show_live(list(sliders.values()), render)


def search_box(
    library: PathLike, sentence: str, k: int, *, today: date | None = None, birthday: str = ""
) -> None:
    """Show a box that searches a library, with a slider for each weight of its ranking.

    `today` and `birthday` are as for `Library.search`.
    """
    personal = {"birthday": _month_and_day(birthday)} if birthday else None
    searcher = Searcher(to_path(library), today=today, personal=personal)
    ranking = load(library).search_snapshot.ranking
    box = ipywidgets.Text(
        sentence,
        description="Search",
        placeholder="what, when, where and who; then Enter",
        continuous_update=False,
        layout={"width": "95%"},
    )
    top = max(1.0, *dict(ranking.weights).values())
    sliders = {
        name: ipywidgets.FloatSlider(
            weight,
            min=min(weight, top / 100) if name == "semantic" else 0,
            max=top,
            step=top / 100,
            description=name,
            continuous_update=False,
        )
        for name, weight in ranking.weights
    }

    def render() -> str:
        weights = ranking.weights.changed(**{n: s.value for n, s in sliders.items()})
        try:
            answer = searcher.search(box.value, k, ranking=ranking.changed(weights=weights))
        except InputError as error:
            return escape(str(error))
        return answer_html(box.value, answer)

    _show_live([box, *sliders.values()], render)


def _show_live(controls: Sequence[Any], render: Callable[[], str]) -> None:
    """Display controls over an answer that follows them, and that answer for a static page."""
    shown = ipywidgets.HTML(render())
    for each in controls:
        each.observe(lambda _: setattr(shown, "value", render()), "value")
    row = ipywidgets.HBox(list(controls), layout={"flex_flow": "row wrap"})
    view = ipywidgets.VBox([row, shown])._repr_mimebundle_()[_WIDGET]
    settings = escape(", ".join(f"{each.description}: {each.value}" for each in controls))
    still = f"<p><i>Shown with {settings}. To change that, run <code>make lab</code>.</i></p>"
    display({_WIDGET: view, "text/html": still + shown.value}, raw=True)


def _as_html(shown: object) -> str:
    if isinstance(shown, Image):
        source = f"data:image/png;base64,{base64.b64encode(shown.data).decode()}"
        return f'<img alt="{escape(shown.alt or "")}" style="max-width:100%" src="{source}">'
    if hasattr(shown, "_repr_html_"):
        return f'<div class="jp-RenderedHTMLCommon">{shown._repr_html_()}</div>'
    return f"<p>{escape(str(shown))}</p>"


def _month_and_day(text: str) -> MonthDay:
    try:
        day = date.fromisoformat(f"2000-{text}")
    except ValueError as error:
        raise InputError(f"'{text}' is no day of the year.", "Write it as MM-DD.") from error
    return day.month, day.day
