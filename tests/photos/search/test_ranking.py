import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.bundle.snapshot import Ranking
from cookbook.photos.search.ranking import freshness_signal, levels_of, score_shares

RANKING = Ranking()
photos = st.lists(
    st.tuples(st.floats(-40, 10), st.booleans(), st.booleans(), st.integers(-5, 400)),
    min_size=1,
    max_size=30,
).map(lambda rows: np.array(rows, float).T)


def scores(logits, time, location, ages, ranking=RANKING):
    conditions = {"time": time, "location": location, "people": 0 * time}
    fresh = ranking.weights.freshness * freshness_signal(ages, ranking.freshness_half_life_days)
    return sum(score_shares(logits, conditions, 0 * time, ranking).values()) + fresh


def test_the_default_weights():
    assert dict(RANKING.weights) == {
        "semantic": 0.55,
        "time": 0.25,
        "location": 0.15,
        "people": 0.25,
        "freshness": 0.05,
        "words": 0.25,
    }


@given(photos)
def test_freshness_never_overturns_more_than_a_logit(photos):
    logits, time, location, _ = photos
    score = scores(*photos)
    alike = (time[:, None] == time) & (location[:, None] == location)
    clearly_better = alike & (logits[:, None] > logits + 1)
    assert (score[:, None] > score)[clearly_better].all()


@given(photos)
def test_the_first_hit_fits_best(photos):
    _, time, location, _ = photos
    fit = 2 * time + location
    assert fit[scores(*photos).argmax()] == fit.max()


@given(photos, st.floats(0.01, 100))
def test_only_the_ratios_of_the_weights_matter(photos, factor):
    scaled = RANKING.changed(weights={name: w * factor for name, w in RANKING.weights})
    assert scores(*photos, scaled) == pytest.approx(factor * scores(*photos))


@given(photos)
def test_a_weight_of_zero_turns_a_condition_off(photos):
    logits, time, location, ages = photos
    timeless = RANKING.changed(weights=RANKING.weights.changed(time=0))
    assert scores(*photos, timeless) == pytest.approx(scores(logits, 0 * time, location, ages))


@given(st.lists(st.tuples(*[st.sampled_from([0, 1 / 3, 0.5, 1])] * 3), min_size=1))
def test_photos_share_a_level_just_where_all_signals_agree(rows):
    levels = levels_of(np.array(rows).T)
    assert len(set(zip(levels, rows, strict=True))) == len(set(levels)) == len(set(rows))
