"""The notebook's search box, in a real JupyterLab."""

import os
import socket
import subprocess
import sys
import time

import nbformat
import pytest

from helpers import write_photo

CELL = """from cookbook import lab
lab.search_box("library", "a cat", 2)"""


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab on loopback, with a home of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--IdentityProvider.token=test", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    home = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | home) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/box.ipynb?token=test"
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.browser
def test_typing_and_sliding_change_the_hits(index, tmp_path, lab, page):
    from playwright.sync_api import expect

    for year in (2020, 2024):
        write_photo(tmp_path / "in" / f"{year}.jpg", year, f"{year}:06:07 12:00:00")
    index(tmp_path / "in")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "box.ipynb")

    expect.set_options(timeout=90_000)
    page.goto(lab)
    expect(page.locator(".jp-StatusBar-Widget")).to_contain_text("Idle")
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.press("Control+Enter")
    captions = page.locator(".cookbook figcaption")
    expect(captions).to_have_count(2)
    best, other = (text[-8:-4] for text in captions.all_inner_texts())

    box = page.locator(".widget-text input")
    box.fill(f"a cat in {other}")
    box.press("Enter")
    expect(captions.first).to_contain_text(f"taken June {other}")

    handle = page.locator(".widget-slider", has_text="time").locator(".noUi-handle")
    handle.hover()
    page.mouse.down()
    page.mouse.move(0, handle.bounding_box()["y"], steps=5)
    page.mouse.up()
    expect(captions.first).to_contain_text(f"{best}.jpg")

    box.fill("2024-02-30")
    box.press("Enter")
    expect(page.locator(".jp-OutputArea")).to_contain_text("no such date")
