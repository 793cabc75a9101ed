"""For every field of a snapshot: other values, and what changing it must do."""

import json
from typing import NamedTuple, get_args

from hypothesis import strategies as st

from cookbook.backends.config import Rewrite
from cookbook.bundle.snapshot import IDENTITIES, BaseSnapshot, NetworkSnapshot
from cookbook.bundle.snapshot_file import parse_snapshot, snapshot_text
from cookbook.resolve import find_snapshot

DEFAULT = find_snapshot("photo-search").changed(
    data={"a": "0"}, seeds={"a": 0}, tolerances={"a": 0}, results={"a": 0}, versions={"a": "0"}
)
ALL, FEATURE, QUERY, NONE = set(IDENTITIES), {"feature_version"}, {"query_version"}, set()


class Outcome(NamedTuple):
    moves: set
    effects: set


SPACE = Outcome(ALL, {"reindex", "reevaluate", "recalibrate"})
IMAGE = Outcome(FEATURE, {"reindex", "recalibrate"})
TEXT = Outcome(QUERY, {"reevaluate"})
LOGITS = Outcome(NONE, {"recalibrate", "rerank"})
RANK = Outcome(NONE, {"rerank"})
NOTHING = Outcome(NONE, {"none"})

words = st.text(min_size=1, max_size=8)
digests = st.binary(min_size=32, max_size=32).map(bytes.hex)
positive = st.floats(0.001, 1000)
counts = st.integers(2, 4096)
# A field that cannot change alone, or has one value so far. Its edit goes round the validation.
ONE_CHOICE = None


def three(values):
    return st.lists(values, min_size=3, max_size=3)


def tower(name, outcome):
    edits = {
        "runtime": (ONE_CHOICE, outcome),
        "backend": (ONE_CHOICE, outcome),
        "opset": (st.integers(18, 30), outcome),
        "rewrites": (st.sets(st.sampled_from(get_args(Rewrite)), min_size=1).map(sorted), outcome),
        "dynamic": (st.just(True) if name == "text_tower" else ONE_CHOICE, outcome),
        "merges": (ONE_CHOICE if name == "text_tower" else three(st.integers(0, 9)), outcome),
        "correction.source": (ONE_CHOICE, NOTHING),
        "correction.digest": (ONE_CHOICE, outcome),
        "channels_last": (ONE_CHOICE, outcome),  # these two on any but a microcontroller
        "builtin_hardswish": (ONE_CHOICE, outcome),
        "precision": (ONE_CHOICE, outcome),  # while it has a plan
        "quantization.weight_bits": (st.just(8) if name == "text_tower" else ONE_CHOICE, outcome),
        "quantization.activations": (st.just("per_tensor"), outcome),
        "quantization.weight_scales": (st.just("per_tensor"), outcome),
        "quantization.convolutions": (st.just(True), outcome),
        "quantization.symmetric": (ONE_CHOICE, outcome),  # these four while it is dynamic
        "quantization.calibration": (ONE_CHOICE, outcome),
        "quantization.ranges": (ONE_CHOICE, outcome),
        "quantization.repair": (ONE_CHOICE, outcome),
        "quantization.calibration_digest": (st.none() | words, outcome),
        "quantization.float_layers": (st.sets(words).map(sorted), outcome),
        "quantization.target_cosine": (st.floats(0.01, 0.99), NOTHING),
        "quantization.calibration_size": (counts, NOTHING),
    }
    return {f"{name}.{key}": edit for key, edit in edits.items()}


EDITS = {
    "format": (ONE_CHOICE, NOTHING),
    "name": (words, NOTHING),
    "model.source": (words, NOTHING),
    "model.revision": (st.none() | words, NOTHING),
    "model.dimension": (counts, NOTHING),  # follows from the architecture, and a build checks it
    "model.logit_scale": (positive, LOGITS),
    "model.logit_bias": (positive, LOGITS),
    "model.weights_digest": (digests, SPACE),
    "model.architecture": (st.dictionaries(words, counts), SPACE),
    "preprocessing.decode": (st.just("full"), IMAGE),
    "preprocessing.orientation": (ONE_CHOICE, IMAGE),
    "preprocessing.color": (ONE_CHOICE, IMAGE),
    "preprocessing.resize": (ONE_CHOICE, IMAGE),
    "preprocessing.shorter_side": (ONE_CHOICE, IMAGE),  # while it squashes
    "preprocessing.background": (three(st.integers(0, 255)), IMAGE),
    "preprocessing.width": (counts, IMAGE),
    "preprocessing.height": (counts, IMAGE),
    "preprocessing.filter": (st.sampled_from(["nearest", "bilinear", "lanczos"]), IMAGE),
    "preprocessing.rescale": (positive, IMAGE),
    "preprocessing.mean": (three(positive), IMAGE),
    "preprocessing.std": (three(positive), IMAGE),
    "tokenizer.kind": (ONE_CHOICE, TEXT),
    "tokenizer.padding": (ONE_CHOICE, TEXT),
    "tokenizer.digest": (digests, TEXT),
    "tokenizer.lowercase": (st.just(False), TEXT),
    "tokenizer.strip_punctuation": (st.just(False), TEXT),
    "tokenizer.length": (counts, TEXT),
    "tokenizer.pad_id": (counts, TEXT),
    "tokenizer.start_id": (counts, TEXT),
    "tokenizer.end_id": (counts, TEXT),
    **tower("image_tower", IMAGE),
    **tower("text_tower", TEXT),
    "index.structure": (st.sampled_from(["exact", "approximate"]), RANK),
    "ranking.weights.semantic": (positive, RANK),
    "ranking.weights.time": (positive, RANK),
    "ranking.weights.location": (positive, RANK),
    "ranking.weights.people": (positive, RANK),
    "ranking.weights.freshness": (positive, RANK),
    "ranking.weights.words": (positive, RANK),
    "ranking.candidates": (counts, RANK),
    "ranking.semantic_span": (positive, RANK),
    "ranking.freshness_half_life_days": (positive, RANK),
    "thresholds.fair_match": (st.floats(-30, -4), RANK),
    "thresholds.strong_match": (st.floats(-4, 30), RANK),
    **{
        name: (
            st.fixed_dictionaries({"a": words if name in ("data", "versions") else counts}),
            NOTHING,
        )
        for name in ("data", "seeds", "tolerances", "results", "versions")
    },
}


NETWORK = NetworkSnapshot.model_validate(
    {
        **{name: getattr(DEFAULT, name) for name in (*BaseSnapshot.model_fields, "preprocessing")},
        "model": {
            "source": "features:a",
            "weights_digest": "0" * 64,
            "architecture": {"class": "A"},
        },
        **dict.fromkeys(("inputs", "outputs"), ({"name": "a", "shape": [1], "dtype": "bool"},)),
        "graph": DEFAULT.image_tower,
    }
)
tensors = counts.map(lambda size: [{"name": "a", "shape": [size], "dtype": "float32"}])
SLICING = {"method": "slicing", "frames": 8, "packing": "frame-major"}
videos = st.integers(1, 120).map(
    lambda fps: SLICING | {"fps": fps, "picture": DEFAULT.preprocessing.hashed()}
)
texts = st.integers(2, 512).map(
    lambda length: {"digest": "0" * 64, "length": length, "pad_id": 0, "padding": "right"}
)
NETWORK_EDITS = {
    "video": (videos, IMAGE),
    "text": (texts, IMAGE),
    "task": (st.just({"kind": "other"}), NOTHING),
    "model.weights": (words, NOTHING),
    "kind": (ONE_CHOICE, NOTHING),
    "model.random_seed": (counts, NOTHING),
    "inputs": (tensors, IMAGE),
    "outputs": (tensors, IMAGE),
    "threads": (st.integers(2, 64), NOTHING),
    **tower("graph", IMAGE),
}


def edited(edits, base=DEFAULT):
    """As a hand would: in the file's text, leaving the written identities stale."""
    fields = json.loads(snapshot_text(base))
    for key, value in edits.items():
        *parents, last = key.split(".")
        section = fields
        for parent in parents:
            section = section[parent]
        section[last] = value
    return parse_snapshot(json.dumps(fields), "test")


def forced(section, key):
    name, _, rest = key.partition(".")
    value = forced(getattr(section, name), rest) if rest else "other"
    return section.model_copy(update={name: value})


def moved(snapshot, base=DEFAULT):
    return {name for name in IDENTITIES if getattr(snapshot, name) != getattr(base, name)}
