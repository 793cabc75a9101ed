"""Photos in a notebook. HTML, because a browser can draw any file name in any script."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

from IPython.display import HTML
from PIL import Image

from cookbook.core.snapshot import Preprocessing
from cookbook.core.text import printable
from cookbook.inputs.photos import load_photo
from cookbook.search.searcher import Hit

_HEIGHT = 130
_WIDEST = 260


def show_hits(title: str, hits: Sequence[Hit], recipe: Preprocessing) -> HTML:
    paths = [Path(hit.photo.path) for hit in hits]
    return show_photos(title, paths, recipe, [f"{hit.score:.3f}" for hit in hits])


def show_photos(
    title: str, paths: Sequence[Path], recipe: Preprocessing, notes: Sequence[str] | None = None
) -> HTML:
    figures = "".join(
        _figure(path, note, recipe)
        for path, note in zip(paths, notes or [""] * len(paths), strict=True)
    )
    return HTML(
        f"<p><b>{escape(printable(title))}</b></p>"
        f'<div style="display:flex;flex-wrap:wrap;gap:10px">{figures}</div>'
    )


def _figure(path: Path, note: str, recipe: Preprocessing) -> str:
    decoded = load_photo(path, recipe.changed(width=2 * _HEIGHT, height=2 * _HEIGHT))
    aspect = decoded.metadata.width / decoded.metadata.height
    width = min(max(round(_HEIGHT * aspect), 20), _WIDEST)
    jpeg = io.BytesIO()
    Image.fromarray(decoded.pixels).save(jpeg, "JPEG", quality=85)
    name = escape(printable(path.name))
    return (
        f'<figure style="margin:0;width:{max(width, _HEIGHT)}px">'
        f'<img alt="{name}" style="width:{width}px;height:{_HEIGHT}px" '
        f'src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
        f'<figcaption style="font-size:12px;overflow-wrap:anywhere">'
        f"<div><b>{escape(note)}</b></div>{name}</figcaption></figure>"
    )
