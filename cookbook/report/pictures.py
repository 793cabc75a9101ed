"""Photos in a notebook. HTML, because a browser can draw any file name in any script."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from IPython.display import HTML

from cookbook.core.snapshot import Preprocessing
from cookbook.search.hits import Answer
from cookbook.search.page import answer_html, photo_figure, photo_grid


def show_answer(title: str, answer: Answer, recipe: Preprocessing) -> HTML:
    return HTML(answer_html(title, answer, recipe))


def show_photos(
    title: str, paths: Sequence[Path], recipe: Preprocessing, notes: Sequence[str] | None = None
) -> HTML:
    figures = (
        photo_figure(path, f"<b>{escape(note)}</b>", recipe)
        for path, note in zip(paths, notes or [""] * len(paths), strict=True)
    )
    return HTML(photo_grid(title, figures))
