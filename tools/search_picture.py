"""Makes the README's picture, from a real search: python -m tools.search_picture"""

import io
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from cookbook.cli import main as cookbook
from tools import ROOT

# Those of scikit-image's photos that are CC0 or in the public domain.
_PHOTOS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png"),
    *("grass.png", "gravel.png", "hubble_deep_field.jpg", "rocket.jpg"),
)
_QUERY = "a rocket on its launch pad"


def main() -> None:
    data = Path(str(metadata.distribution("scikit-image").locate_file("skimage/data")))
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        library, page = ["--library", f"{name}/library"], Path(name, "hits.html")
        (photos := Path(name, "photos")).mkdir()
        for photo in _PHOTOS:
            shutil.copyfile(data / photo, photos / photo)
        assert not cookbook(["index", str(photos), *library])
        assert not cookbook(["search", _QUERY, "-k", "5", "--html", str(page), *library])

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 940, "height": 100}, device_scale_factor=1.5)
        tab.goto(page.as_uri())
        shot = Image.open(io.BytesIO(tab.screenshot(full_page=True)))
    shot.convert("RGB").save(ROOT / "docs" / "images" / "search.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    main()
