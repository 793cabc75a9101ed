import json

import jsonschema
import pytest
from pydantic import ValidationError

from cookbook.bundle.snapshot_file import parse_snapshot, shipped_snapshots, snapshot_text
from cookbook.core.errors import InputError
from cookbook.resolve import find_snapshot

from edits import DEFAULT, FEATURE, NONE, QUERY, edited, moved
from helpers import ROOT


def test_each_precision_moves_its_own_side():
    assert moved(DEFAULT.with_plan("image", None)) == FEATURE
    assert moved(DEFAULT.with_plan("text", None)) == QUERY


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
    snapshot = find_snapshot(path.stem)
    assert snapshot_text(snapshot) == path.read_text()
    assert all(snapshot.settings(name).resolved for name in snapshot.graph_specs())


@pytest.mark.parametrize("key", DEFAULT.preprocessing.hashed())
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
        ({"format": 4, "novelty": 1}, "Upgrade edge-cookbook"),
        ({"ranking.weights.semantic": 0}, "ranking.weights.semantic"),
        ({"ranking.weights.fresh": 1}, "Did you mean 'freshness'"),
        ({"thresholds.fair_match": 0}, "must not be above"),
        ({"preprocessing.resize": "crop"}, "'shorter_side' is required"),
        ({"format": None}, "not a snapshot"),
    ],
)
def test_mistakes_are_named(edits, message):
    with pytest.raises(InputError, match=message):
        edited(edits)


def test_a_repeated_key_is_refused():
    with pytest.raises(InputError, match="duplicate key 'name'"):
        parse_snapshot('{"name": "a", "name": "b"}', "test")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_by_notepad(tmp_path, encoding):
    text = (
        snapshot_text(DEFAULT)
        .replace('"name": "photo-search"', '"name": "café"')
        .replace("\n", "\r\n")
    )
    (tmp_path / "s.json").write_bytes(text.encode(encoding))
    assert find_snapshot(tmp_path / "s.json") == DEFAULT.changed(name="café")
    (tmp_path / "s.json").write_bytes(text.encode("cp1252"))  # which could as well be GBK
    with pytest.raises(InputError, match="Save it as UTF-8"):
        find_snapshot(tmp_path / "s.json")


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'photo-search'"):
        find_snapshot("photo-serch")


def test_the_published_schema_is_current_and_fits_every_snapshot(cli):
    published = (ROOT / "docs" / "snapshot.schema.json").read_text()
    assert cli("schema") == published
    validator = jsonschema.Draft202012Validator(json.loads(published))
    validator.check_schema(validator.schema)
    stored = (ROOT / "tests" / "formats").rglob("snapshot.json")
    for path in (*(ROOT / "snapshots").rglob("*.json"), *stored):
        validator.validate(json.loads(path.read_text()))
    fields = json.loads(snapshot_text(DEFAULT))
    assert not validator.is_valid(fields | {"nmae": "a"})
    assert not validator.is_valid(fields | {"ranking": {"weights": {"time": -1}}})
    assert parse_snapshot(json.dumps(fields | {"$schema": "x.json"}), "test") == DEFAULT
