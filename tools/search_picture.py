"""Makes the README's picture, from a real search on the page: python -m tools.search_picture"""

import io
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from cookbook import Library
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
        (photos := Path(name, "photos")).mkdir()
        for photo in _PHOTOS:
            shutil.copyfile(data / photo, photos / photo)
        (library := Library(Path(name, "library"))).index(photos)

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1040, "height": 690}, device_scale_factor=1.25)
        command = [sys.executable, "-m", "cookbook", "serve", "--library", str(library.folder)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                tab.goto(server.stdout.readline())
                tab.get_by_role("searchbox").fill(_QUERY)
                tab.keyboard.press("Enter")
                tab.get_by_role("heading", name="Matches").wait_for()
                tab.wait_for_load_state("networkidle")
                shot = Image.open(io.BytesIO(tab.screenshot()))
            finally:
                server.terminate()
    shot.convert("RGB").save(ROOT / "docs" / "images" / "search.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    main()
