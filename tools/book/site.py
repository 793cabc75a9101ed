"""Laying the pages out for Sphinx, and running it."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from sphinx.cmd.build import build_main

from cookbook.core.errors import CheckError
from cookbook.core.files import atomic_folder
from tools import ROOT

_HERE = Path(__file__).parent


def build_site(chapters: Mapping[str, Any], out: Path) -> None:
    """Build the site. Pages keep their places, so that the repository's links work in it."""
    with tempfile.TemporaryDirectory() as name, atomic_folder(out) as draft:
        source = Path(name, "source")
        shutil.copytree(ROOT / "docs", source / "docs")
        for page in ("README.md", "LICENSE", "data/README.md", "snapshots/corrections/README.md"):
            (source / page).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / page, source / page)
        (source / "notebooks").mkdir()
        for chapter, document in chapters.items():
            nbformat.write(document, source / "notebooks" / f"{chapter}.ipynb")
        (source / "index.md").write_text(_contents(chapters), "utf-8")
        strict = ["--quiet", "--fail-on-warning", "--doctree-dir", str(Path(name, "trees"))]
        if build_main([*strict, "--conf-dir", str(_HERE), str(source), str(draft)]):
            raise CheckError("The book has the faults above. Fix them, and run it again.")


def _contents(chapters: Mapping[str, Any]) -> str:
    """Return the table of contents. The manual has the groups and the order of the README."""
    readme = (ROOT / "README.md").read_text("utf-8")
    page = re.compile(r"^\| \[[^\]]+\]\((docs/[\w-]+|[\w/]+/README)\.md\)", re.MULTILINE)
    sections = (section.partition("\n") for section in readme.split("\n### ")[1:])
    (first, start), *others = ((title, page.findall(text)) for title, _, text in sections)
    titles = {name: chapters[name].cells[0].source.splitlines()[0][2:] for name in chapters}
    parts = {
        first: ["Overview <README>", *start],
        "Chapters": [f"{int(name[:2])}. {titles[name]} <notebooks/{name}>" for name in titles],
        **dict(others),
    }
    trees = (
        "```{toctree}\n" + f":caption: {part}\n:maxdepth: 1\n\n" + "\n".join(pages) + "\n```"
        for part, pages in parts.items()
    )
    about = "How to put a PyTorch model on a device. Each chapter is a notebook, shown as it ran."
    return "\n\n".join(["# Contents", about, *trees]) + "\n"
