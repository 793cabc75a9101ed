from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cookbook.backends.config import Correction
from cookbook.bundle.diff import diff_snapshots, fields
from cookbook.bundle.snapshot import FaceSnapshot, SearchSnapshot, all_costs
from cookbook.bundle.snapshot_file import parse_snapshot, snapshot_text
from cookbook.core.schema import Section, field_costs
from cookbook.resolve import find_snapshot

from edits import (
    DEFAULT,
    EDITS,
    IMAGE,
    NETWORK,
    NETWORK_EDITS,
    ONE_CHOICE,
    TEXT,
    edited,
    forced,
    moved,
)


def declared(section, prefix=""):
    """From the classes, so that a field is found even where the default snapshot has none."""
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        if name in ("inputs", "outputs", "video", "text", "task", "repair"):  # each a whole
            kinds = ()
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
        yield from declared(inner[0], f"{prefix}{name}.") if inner else [prefix + name]


def another(key, base=DEFAULT):
    return (EDITS | NETWORK_EDITS)[key][0].filter(lambda value: value != dict(fields(base))[key])


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(
    ("base", "key"), [(base, key) for base in (DEFAULT, NETWORK) for key in declared(type(base))]
)
@settings(max_examples=15)
@given(st.data())
def test_each_field_moves_just_its_identities_and_has_its_effect(base, key, data):
    values, outcome = (EDITS | NETWORK_EDITS)[key]
    if ".correction." in key:  # which only one tower has
        name, learned = (
            key.partition(".")[0],
            {"correction": Correction(source="a", digest="0" * 64)},
        )
        base = base.model_copy(update={name: getattr(base, name).model_copy(update=learned)})
    new = (
        forced(base, key)
        if values is ONE_CHOICE
        else edited({key: data.draw(another(key, base))}, base)
    )
    assert moved(new, base) == outcome.moves
    for diff in (diff_snapshots(base, new), diff_snapshots(new, base)):
        assert diff.changes
        for change in diff.changes:
            assert f"{change.key}.".startswith(f"{key}.") and change.why
            assert set(change.effects) == outcome.effects


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(
    "key", [key for key in declared(FaceSnapshot) if key.startswith(("det", "emb", "ali", "mat"))]
)
def test_a_faces_field_costs_a_reindex_just_where_it_moves_the_version(key):
    def replaced(section, name, *inner):
        value = getattr(section, name)
        other = value[1:] if isinstance(value, tuple) else True if value is None else None
        return section.model_copy(update={name: replaced(value, *inner) if inner else other})

    if ".quantization." in key or ".correction." in key:
        assert (
            all_costs()[key].effects == all_costs()[f"image_tower.{key.partition('.')[2]}"].effects
        )
        return
    other = replaced(base := find_snapshot("faces"), *key.split("."))
    assert (other.feature_version != base.feature_version) == (
        "reindex" in all_costs()[key].effects
    )


def test_the_effects_are_those_of_the_declared_fields():
    class Later(SearchSnapshot):
        novelty: int | None = None

    kinds = (SearchSnapshot, type(NETWORK), FaceSnapshot)
    assert set(all_costs()) == {key for kind in kinds for key in declared(kind)}
    with pytest.raises(TypeError, match="novelty declares no Cost"):
        field_costs(Later)


@given(st.sets(st.sampled_from([key for key in EDITS if EDITS[key][0] is not None])), st.data())
def test_edits_combine_and_survive_a_round_trip(keys, data):
    snapshot = edited({key: data.draw(another(key)) for key in sorted(keys)})
    outcomes = [EDITS[key][1] for key in keys]
    assert moved(snapshot) == set().union(*(outcome.moves for outcome in outcomes))
    effects = set().union(*(outcome.effects for outcome in outcomes))
    assert set(diff_snapshots(DEFAULT, snapshot).effects) == effects
    assert parse_snapshot(snapshot_text(snapshot), "test") == snapshot


@pytest.mark.parametrize(("side", "outcome"), [("image", IMAGE), ("text", TEXT)])
def test_dropping_a_plan_or_steering_a_scan_costs_its_side(side, outcome):
    effects = set(diff_snapshots(DEFAULT, DEFAULT.with_plan(side, None)).effects)
    assert effects - {"none"} == outcome.effects
    unresolved = edited({f"{side}_tower.quantization.float_layers": None})
    steered = edited({f"{side}_tower.quantization.target_cosine": 0.9}, unresolved)
    assert set(diff_snapshots(unresolved, steered).effects) == outcome.effects


def test_what_only_one_side_measured_is_no_change():
    diff = diff_snapshots(DEFAULT, DEFAULT.changed(results={"b": 1}, versions={}, data={}))
    assert not diff.changes
    assert [(r.key, r.old, r.new) for r in diff.results] == [("a", 0, None), ("b", None, 1)]
