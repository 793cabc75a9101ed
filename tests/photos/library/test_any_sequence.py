"""Random sequences of changes beside an open searcher, against a plain model of the answers."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import cookbook
from cookbook.bundle.encoders import load_image_encoder, load_text_encoder

from helpers import write_photo

NAMES = st.sampled_from([f"{folder}/{name}.jpg" for folder in ("ski", "sea") for name in "bcd"])
SEEDS = st.integers(1, 5)


@pytest.mark.slow
def test_an_open_searcher_answers_as_the_model_says(tiny_bundle, other_bundle):
    bundles = (tiny_bundle, other_bundle)
    encoders = [load_image_encoder(bundle) for bundle in bundles]
    texts = [load_text_encoder(bundle).embed_text("a cat") for bundle in bundles]

    class Machine(RuleBasedStateMachine):
        @initialize()
        def start(self):
            self.scratch = tempfile.TemporaryDirectory()
            self.root, self.active = Path(self.scratch.name).resolve() / "in", 0
            self.on_disk, self.indexed, self.cosines = {}, {}, {}
            self.write("kept.jpg", 0)
            self.searcher = cookbook.Library(self.root.with_name("library"))
            self.index(0)

        @rule(name=NAMES, seed=SEEDS)
        def write(self, name, seed):
            """It adds, edits or copies. A content's year follows from its seed."""
            path = write_photo(self.root / name, seed, f"{2010 + seed}:06:07 12:00:00")
            self.on_disk[name] = seed
            self.cosines[seed] = [
                e.embed_photo(path) @ t for e, t in zip(encoders, texts, strict=True)
            ]

        @rule(name=NAMES, to=NAMES)
        def move(self, name, to):
            if name in self.on_disk:
                (self.root / to).parent.mkdir(exist_ok=True)
                (self.root / name).replace(self.root / to)
                self.on_disk[to] = self.on_disk.pop(name)

        @rule(name=NAMES)
        def delete(self, name):
            (self.root / name).unlink(missing_ok=True)
            self.on_disk.pop(name, None)

        @rule(bundle=st.sampled_from([0, 0, 1]))
        def index(self, bundle):
            cookbook.Library(self.searcher.folder).index(self.root, bundle=bundles[bundle])
            self.indexed, self.active = dict(self.on_disk), bundle

        @rule(old_versions=st.booleans())
        def prune(self, old_versions):
            cookbook.Library(self.searcher.folder).prune(missing=True, old_versions=old_versions)
            self.indexed = {
                name: seed for name, seed in self.indexed.items() if name in self.on_disk
            }

        @invariant()
        def answers(self):
            known = {
                str(self.root / n): seed for n, seed in self.indexed.items() if n in self.on_disk
            }
            hits = self.searcher.search("a cat", 99).hits
            assert sorted(known[str(hit.path)] for hit in hits) == sorted(set(known.values()))
            for hit in hits:
                expected = self.cosines[known[str(hit.path)]][self.active]
                assert hit.cosine == pytest.approx(expected, abs=1e-5)
            dated = self.searcher.search("since 2013", all=True).hits
            later = sorted({seed for seed in known.values() if seed >= 3}, reverse=True)
            assert [known[str(hit.path)] for hit in dated] == later

        def teardown(self):
            if hasattr(self, "searcher"):
                assert self.searcher.status(verify=True).ok
                self.scratch.cleanup()

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=25))
