"""What the docs' figures were made from, and the pages as some results would make them."""

import json
from pathlib import Path
from typing import Any

from tools import ROOT
from tools.figures import chapters, speed, summaries
from tools.figures.pages import Results, filled

__all__ = ["chapters", "speed", "summaries"]  # importing them registers their blocks

RECORD = Path("docs/figures.json")
_PAGES = (Path("README.md"), Path("docs/benchmarks.md"), Path("docs/advice.md"))


def recorded() -> dict[str, Any]:
    return dict(json.loads((ROOT / RECORD).read_bytes()))


def files_for(results: Results) -> dict[Path, str]:
    pages = {page: filled((ROOT / page).read_text("utf-8"), results) for page in _PAGES}
    lines = (f"{json.dumps(name)}: {json.dumps(results[name])}" for name in sorted(results))
    return pages | {RECORD: "{\n" + ",\n".join(lines) + "\n}\n"}
