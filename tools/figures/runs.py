"""The commands behind the figures."""

import json
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cookbook.core.errors import CheckError
from cookbook.lab.notebooks import find_notebooks
from tools import CHAPTERS

DATA = "$COOKBOOK_TEST_DATA"
_CAPTIONS = f"{DATA}/photos-captioned/captions.csv"
_RECALL = f"bench recall --captions {_CAPTIONS} --skip 300"


@dataclass(frozen=True)
class Run:
    words: str  # after `cookbook`

    @property
    def needs_data(self) -> bool:
        return DATA in self.words

    def measure(self, data: str) -> Any:
        """What the command prints as JSON, or the results that a notebook records."""
        words = [word.replace(DATA, data) for word in shlex.split(self.words)]
        with tempfile.TemporaryDirectory() as scratch:
            if words[0] == "run":
                words += ["--out", str(CHAPTERS) if "--check" in words else scratch]
            command = [sys.executable, "-m", "cookbook", *words, "--json"]
            child = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, check=False)
            if child.returncode:
                raise CheckError(f"'cookbook {self.words}' failed. {child.stdout.decode()}")
            printed = json.loads(child.stdout)
            if words[0] != "run":
                return printed.get("rows", printed)
            results = json.loads(Path(printed["notebooks"][0]["snapshot"]).read_bytes())["results"]
        return {key: value for key, value in results.items() if not key.endswith("_sensitivity")}


# The quick and the timed come first.
RUNS = {
    **{
        name: Run(f"bench {name}")
        for name in ("search", "query", "tower", "heic", "hardswish", "distances", "runtimes")
    },
    "tower-fast": Run("bench tower --bundle photo-search-fast --threads 1"),
    "index": Run("bench index"),
    "index-fast": Run("bench index --bundle photo-search-fast"),
    "heic-real": Run(f"bench heic --photos {DATA}/photos-exif"),
    "library": Run("bench library"),
    "collection": Run("bench collection"),
    "serve": Run("bench serve"),
    "app": Run("bench app"),
    "people": Run("bench people"),
    "faces-orl": Run(f"bench faces --photos {DATA}/identities/orl"),
    "faces": Run(f"bench faces --photos {DATA}/faces --captions {_CAPTIONS}"),
    "gallery": Run(f"bench gallery --captions {_CAPTIONS}"),
    **{n.name[:2]: Run(f"run {n.name[:2]} --check") for n in find_notebooks([])},
    "recall": Run(_RECALL),
    "recall-fast": Run(f"{_RECALL} --bundle photo-search-fast"),
    "recall-precise": Run(f"{_RECALL} --bundle photo-search-precise"),
    "recall-chinese": Run(
        f"bench recall --captions {DATA}/photos-captioned/captions_zh.csv --skip 700 "
        "--bundle photo-search-multilingual"
    ),
    "quantizers": Run(f"bench quantizers --photos {DATA}/photos-labelled"),
    "reranking": Run(f"run 06 -p captions {_CAPTIONS} -p captions_per_photo 1"),
    "tracking": Run(f"run 10 -p sequences {DATA}/tracking -p seed 200 -p camera_paths 5"),
    "clips": Run(
        f"run 12 -p clips {DATA}/clips -p model features:timm/mobilenetv3_large_100.ra_in1k "
        """-p size 224 -p methods '["tsn"]' -p runtimes '["mnn"]'"""
    ),
}
