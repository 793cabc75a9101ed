from dataclasses import replace
from urllib.parse import unquote, urldefrag

import nbformat
import pytest
from bs4 import BeautifulSoup

from cookbook.core.errors import CheckError
from cookbook.lab.notebooks import Notebook, find_notebooks
from tools.book.chapters import executed, for_reading, gaps
from tools.book.site import build_site

from helpers import ROOT

CELL = """import os, sys
from cookbook import lab
print("progress", file=sys.stderr)
print("made", size, "in", os.path.abspath(out))
lab.plot_bars("A title", "ms", {"one": size})"""


@pytest.fixture
def notebook(tmp_path):
    cells = [
        nbformat.v4.new_markdown_cell("# Does it render?"),
        nbformat.v4.new_code_cell('size = 10\nout = "out"', metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(CELL),
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "a.ipynb")
    return replace(Notebook.read(tmp_path / "a.ipynb"), small={"size": 2})


def test_a_chapter_runs_again_only_when_it_is_stale(notebook, tmp_path):
    def started(**options):
        return executed(notebook, tmp_path / "runs", **options).metadata.papermill.start_time

    first = started(small=False)
    assert started(small=False) == first
    assert (quick := started(small=True)) != first
    notebook.path.write_text(notebook.path.read_text().replace("made", "built"))
    assert started(small=True) != quick


@pytest.mark.parametrize(
    ("html", "gap"),
    [
        ("<table><tbody><tr><td>1</td></tr></tbody></table>", None),
        ("<table><tbody></tbody></table>", "'Results' has an empty table"),
        (None, "'Results' shows nothing"),
    ],
)
def test_an_empty_table_or_section_is_a_gap(html, gap):
    new = nbformat.v4
    outputs = [new.new_output("display_data", {"text/html": html})] if html else []
    cells = [new.new_markdown_cell("## Results"), new.new_code_cell("show()", outputs=outputs)]
    assert list(gaps(new.new_notebook(cells=cells))) == ([gap] if gap else [])


@pytest.mark.slow
def test_the_site_is_whole_and_needs_no_network(notebook, tmp_path):
    """The chapters are as committed, but for one that has been run."""
    chapters = {each.name: nbformat.read(each.path, 4) for each in find_notebooks([])}
    runs, site = tmp_path / "runs", tmp_path / "site"
    chapters["99_test"] = for_reading(executed(notebook, runs, small=True), runs)
    build_site(chapters, site)

    pages = {page: BeautifulSoup(page.read_text(), "html.parser") for page in site.rglob("*.html")}
    listed = {link["href"] for link in pages[site / "index.html"].select("article a[href]")}
    assert listed >= {f"notebooks/{name}.html" for name in chapters}
    assert listed >= {f"docs/{page.stem}.html" for page in ROOT.glob("docs/*.md")}
    for page, content in pages.items():
        loaded = [tag["src"] for tag in content.select("[src]")]
        loaded += [tag["href"] for tag in content.select("link[href], a[href]:not([href^=http])")]
        for target in (unquote(urldefrag(url).url.partition("?")[0]) for url in loaded):
            assert (page.parent / target).exists(), (page, target)

    outputs = pages[site / "notebooks/99_test.html"].select_one(".cell_output")
    assert outputs.text.strip() == "made 2 in out" and outputs.select("img")

    chapters["99_test"].cells[0].source += "\n\n[A link](nowhere.md)"
    with pytest.raises(CheckError):
        build_site(chapters, site)
    assert (site / "index.html").exists()
