import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from cookbook.core.errors import InputError
from cookbook.core.snapshot import IDENTITIES, Section
from cookbook.core.snapshot_file import (
    load_snapshot,
    parse_snapshot,
    shipped_snapshots,
    snapshot_text,
)

DEFAULT = load_snapshot("photo-search")
ALL, FEATURE, QUERY, NONE = set(IDENTITIES), {"feature_version"}, {"query_version"}, set()
TOWER_EDITS = {
    "opset": (21, True),
    "quantization.weight_bits": (8, True),
    "quantization.activations": ("per_tensor", True),
    "quantization.calibration_digest": ("other", True),
    "quantization.float_layers": (["other"], True),
    "quantization.target_cosine": (0.5, False),
    "quantization.calibration_size": (3, False),
}
EDITS = {
    "name": ("other", NONE),
    "results": ({"recall": 1}, NONE),
    "versions": ({"numpy": "9"}, NONE),
    "model.source": ("/elsewhere", NONE),
    "model.revision": ("other", NONE),
    "model.dimension": (5, NONE),  # follows from the architecture, and a build checks it
    "model.logit_scale": (1.0, NONE),
    "model.logit_bias": (1.0, NONE),
    "model.weights_digest": ("0" * 64, ALL),
    "model.architecture": ({"family": "other"}, ALL),
    "preprocessing.decode": ("full", FEATURE),
    "preprocessing.background": ([0, 0, 0], FEATURE),
    "preprocessing.width": (192, FEATURE),
    "preprocessing.height": (192, FEATURE),
    "preprocessing.filter": ("bilinear", FEATURE),
    "preprocessing.rescale": (1, FEATURE),
    "preprocessing.mean": ([0.5, 0.5, 0.4], FEATURE),
    "preprocessing.std": ([0.5, 0.5, 0.4], FEATURE),
    "tokenizer.digest": ("0" * 64, QUERY),
    "tokenizer.lowercase": (False, QUERY),
    "tokenizer.strip_punctuation": (False, QUERY),
    "tokenizer.length": (32, QUERY),
    "tokenizer.pad_id": (0, QUERY),
    "tokenizer.end_id": (0, QUERY),
    **{f"ranking.weights.{name}": (2, NONE) for name, _ in DEFAULT.ranking.weights},
    "ranking.candidates": (7, NONE),
    "ranking.semantic_span": (7, NONE),
    "ranking.freshness_half_life_days": (7, NONE),
    "thresholds.fair_match": (-9, NONE),
    "thresholds.strong_match": (9, NONE),
    **{
        f"image_tower.{k}": (v, FEATURE if moves else NONE) for k, (v, moves) in TOWER_EDITS.items()
    },
    **{f"text_tower.{k}": (v, QUERY if moves else NONE) for k, (v, moves) in TOWER_EDITS.items()},
}
ONE_CHOICE = {
    "format",
    "orientation",
    "color",
    "resize",
    "kind",
    "padding",
    "runtime",
    "backend",
    "structure",
}


def edited(edits):
    fields = json.loads(snapshot_text(DEFAULT))
    for key, value in edits.items():
        *parents, last = key.split(".")
        section = fields
        for parent in parents:
            section = section[parent]
        section[last] = value
    return parse_snapshot(json.dumps(fields), "test")


def moved(snapshot):
    return {name for name in IDENTITIES if getattr(snapshot, name) != getattr(DEFAULT, name)}


def leaves(section, prefix=""):
    for name, value in section:
        if isinstance(value, Section):
            yield from leaves(value, f"{prefix}{name}.")
        elif name not in {*ONE_CHOICE, "precision"}:
            yield prefix + name


@pytest.mark.parametrize("key", list(leaves(DEFAULT)))
def test_each_field_moves_just_its_identities(key):
    value, expected = EDITS[key]
    assert moved(edited({key: value})) == expected


def test_each_precision_moves_its_own_side():
    assert moved(DEFAULT.with_plan("image", None)) == FEATURE
    assert moved(DEFAULT.with_plan("text", None)) == QUERY


@given(st.sets(st.sampled_from(sorted(EDITS))))
def test_edits_combine_and_survive_a_round_trip(keys):
    snapshot = edited({key: EDITS[key][0] for key in keys})
    assert moved(snapshot) == set().union(*(EDITS[key][1] for key in keys))
    assert parse_snapshot(snapshot_text(snapshot), "test") == snapshot


def test_spelling_moves_nothing():
    layers = "image_tower.quantization.float_layers"
    one = edited({layers: ["a", "b"], "preprocessing.std": [1, 1, 1]})
    other = edited({layers: ["b", "a", "b"], "preprocessing.std": [1.0, 1.0, 1.0]})
    assert one.identities() == other.identities()


def test_a_typed_identity_is_ignored():
    assert moved(edited({"feature_version": "typed"})) == NONE


def test_it_is_frozen():
    with pytest.raises(ValidationError):
        DEFAULT.preprocessing.width = 1


@pytest.mark.parametrize("path", shipped_snapshots().values(), ids=lambda path: path.stem)
def test_shipped_files_hold_the_identities_that_are_computed(path):
    snapshot = load_snapshot(path.stem)
    assert snapshot_text(snapshot) == path.read_text()
    assert snapshot.image_tower.resolved and snapshot.text_tower.resolved


@pytest.mark.parametrize("key", dict(DEFAULT.preprocessing))
def test_preprocessing_has_no_defaults(key):
    fields = json.loads(snapshot_text(DEFAULT))
    del fields["preprocessing"][key]
    with pytest.raises(InputError, match=f"'preprocessing.{key}' is missing"):
        parse_snapshot(json.dumps(fields), "test")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"preprocessing.maen": 1}, "Did you mean 'mean'"),
        ({"text_tower.quantization.float_layer": []}, "Did you mean 'float_layers'"),
        ({"preprocessing.std": [0.5, 0, 0.5]}, "preprocessing.std.1"),
        ({"preprocessing.mean": [float("nan")] * 3}, "NaN"),
        ({"preprocessing.width": True}, "preprocessing.width"),
        ({"image_tower.precision": "float32"}, "must be null"),
        ({"format": 3, "novelty": 1}, "Upgrade edge-cookbook"),
        ({"ranking.weights.semantic": 0}, "ranking.weights.semantic"),
        ({"ranking.weights.fresh": 1}, "Did you mean 'freshness'"),
        ({"thresholds.fair_match": 0}, "must not be above"),
        ({"format": None}, "not a snapshot"),
    ],
)
def test_mistakes_are_named(edits, message):
    with pytest.raises(InputError, match=message):
        edited(edits)


def test_a_repeated_key_is_refused():
    with pytest.raises(InputError, match="'name' stands twice"):
        parse_snapshot('{"name": "a", "name": "b"}', "test")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_saved_by_notepad(tmp_path, encoding):
    text = snapshot_text(DEFAULT).replace('"photo-search"', '"café"').replace("\n", "\r\n")
    (tmp_path / "s.json").write_bytes(text.encode(encoding))
    assert load_snapshot(tmp_path / "s.json") == DEFAULT.changed(name="café")


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'photo-search'"):
        load_snapshot("photo-serch")
