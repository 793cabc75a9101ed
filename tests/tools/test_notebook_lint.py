import shutil

import nbformat
import pytest

from tools.lint_notebooks import faults

from helpers import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_each_notebook_has_the_shape(path):
    assert faults(path) == []


def replacing(old, new):
    def edit(document):
        for cell in document.cells:
            cell.source = cell.source.replace(old, new)

    return edit


def adding(line):
    return replacing("gallery = Gallery(", f"{line}\ngallery = Gallery(")


def without_tag(tag):
    def edit(document):
        for cell in document.cells:
            cell.metadata.tags = [kept for kept in cell.metadata.get("tags", []) if kept != tag]

    return edit


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (replacing("fast?", "fast"), "a question"),
        (replacing("top_k = 5", "top_k = 2 + 3"), "plain literals"),
        (replacing('photos = ""', 'folder = ""'), "'photos'"),
        (lambda document: document.metadata.pop("cookbook"), "cookbook.small"),
        (without_tag("usual-way"), "usual way"),
        (replacing("assert found[", "_ = found["), "must assert"),
        (without_tag("checks"), ("tagged 'checks'", "behind an 'if'", "asserts")),
        (replacing('"05_search",\n', '"other",\n'), "own name"),
        (replacing("Something to try", "More"), "Something to try"),
        (replacing("## The one call", "## More"), "The one call"),
        (replacing("exact = [", "lab.table({})\nexact = ["), "must not use cookbook"),
        (replacing("gallery = G", "if seed:\n    gallery = G"), "behind an 'if'"),
        (replacing("gallery = G", "assert seed\ngallery = G"), "Move that to the checks"),
        (adding("import cookbook.resolve"), "cookbook.resolve"),
        (adding("from cookbook.lab.plots import plot_bars"), "cookbook.lab.plots.plot_bars"),
        (adding("from cookbook.vectors import gallery"), "cookbook.vectors.gallery"),
        (adding("from cookbook.core import errors, files"), "cookbook.core.files"),
        (adding("cookbook.toolchain.demo"), "cookbook.toolchain"),
        (adding("lab.models"), "cookbook.lab.models"),
        (adding("__import__('cookbook.bundle')"), "cookbook.bundle"),
        (replacing("## Limits", "## The end"), "## Limits"),
        (replacing("went missing", "fell by 2.2%"), "'2.2%'"),
        (replacing("06_reranking.ipynb", "06.ipynb"), "not there"),
        (adding("!pip install faiss"), "an install"),
        (adding("x = 1\n" * 40), "over 40 lines"),
        (lambda document: document.cells[1].update(execution_count=1), "has been run"),
    ],
)
def test_each_rule_can_fail(tmp_path, edit, said):
    for folder in ("notebooks", "snapshots", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    document = nbformat.read(path := tmp_path / "notebooks" / "05_search.ipynb", 4)
    edit(document)
    nbformat.write(document, path)
    found = faults(path)
    words = [said] if isinstance(said, str) else said
    assert found and all(any(word in fault for word in words) for fault in found)
