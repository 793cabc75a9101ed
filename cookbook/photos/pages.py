"""What pages of photos share. They need no other file, no script and no network."""

import base64
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from cookbook.core.errors import InputError
from cookbook.core.files import atomic_file
from cookbook.core.progress import announce
from cookbook.core.text import html_text
from cookbook.inputs.media import load_medium
from cookbook.inputs.photos import Bounded

LOOK = Path(__file__).with_name("look.css")
_SIDE = 360  # pixels, for a sharp picture in a box of half that size


def styled(title: str, content_html: str) -> str:
    style, heading = LOOK.read_text("utf-8"), f'<p class="title">{html_text(title)}</p>'
    return f'<style>{style}</style><div class="cookbook">{heading}{content_html}</div>'


def photo_grid(title: str, figures: Iterable[str], head: Sequence[str] = ()) -> str:
    return styled(title, f'{"".join(head)}<div class="grid">{"".join(figures)}</div>')


def photo_figure(
    path: Path,
    caption_html: str,
    *,
    link: bool = False,
    dim: bool = False,
    second: float | None = None,
) -> str:
    try:
        picture = f'<img alt="{html_text(path.name)}" src="{inline(as_jpeg(path, _SIDE, second))}">'
    except InputError:
        picture = "changed since indexing"
    target = f' href="{html_text(path.absolute().as_uri())}"' if link else ""
    return (
        f'<figure class="{"miss" if dim else "match"}"><a class="frame"{target}>{picture}</a>'
        f"<figcaption>{caption_html}<small>{html_text(path.name)}</small></figcaption></figure>"
    )


def as_jpeg(path: Path, side: int, second: float | None = None) -> bytes:
    """Return any file that can be indexed as a browser shows it: upright, in sRGB, without tags."""
    pixels = load_medium(path, Bounded(side), second).pixels  # the image itself has the file's tags
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=82)
    return jpeg.getvalue()


def inline(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def check_page(path: Path) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Name a file for --html, such as hits.html.")
    if path.exists() and path.suffix.lower() not in (".html", ".htm") and path.stat().st_size:
        raise InputError(f"--html would overwrite {path}.", "Name a file that ends in .html.")
    return path


def write_page(page: Path, title: str, body_html: str) -> None:
    content = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f'<title>{html_text(title)}</title></head><body style="margin:1.5em">'
        f"{body_html}</body></html>\n"
    ).encode()
    if page.exists() and (not page.is_file() or page.is_relative_to("/dev")):  # such as stdout
        page.write_bytes(content)
    else:
        with atomic_file(page.resolve()) as stream:
            stream.write(content)
    announce(f"Wrote {page}")
