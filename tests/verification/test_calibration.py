import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score, roc_curve

from cookbook.verification.calibration import calibrate, split_by_identity
from cookbook.verification.curves import error_curve, error_rates
from cookbook.verification.scores import Pairs, read_pairs
from cookbook.verification.threshold import Threshold, load_threshold, monitor

STORED = Path(__file__).parents[1] / "formats" / "threshold-1.json"
tied = st.lists(st.integers(-4, 4).map(lambda n: n / 4) | st.floats(-1, 1), min_size=1, max_size=40)


def population(seed, people=20, photos=6):
    """Made up. Some people resemble everyone, so that their pairs fail together."""
    random = np.random.default_rng(seed)
    identities = np.repeat(np.arange(people), photos)[
        np.transpose(np.triu_indices(people * photos, 1))
    ]
    same = identities[:, 0] == identities[:, 1]
    scores = random.normal(0, 0.4, people)[identities].sum(axis=1) + 3 * same
    return Pairs((scores + random.normal(size=len(same))).round(4), same, identities)


def write(path, pairs, header="score,label", sign=1):
    columns = [sign * pairs.scores, pairs.same.astype(int), *pairs.identities.T]
    rows = zip(*columns[: header.count(",") + 1], strict=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@given(tied, tied, st.floats(0, 1))
def test_the_curve_and_its_equal_error_rate_are_scikit_learns(genuine, impostor, far):
    scores = np.array(genuine + impostor)
    same = np.arange(len(scores)) < len(genuine)
    fpr, tpr, thresholds = roc_curve(same, scores, drop_intermediate=False)
    curve = error_curve(scores, same)
    np.testing.assert_allclose([curve.far, 1 - curve.frr], [fpr, tpr], atol=1e-12)
    assert curve.thresholds[1:].tolist() == thresholds[1:].tolist()
    assert curve.area() == pytest.approx(roc_auc_score(same, scores))

    steps = np.arange(len(fpr))  # along the curve, which may be vertical
    crossing = brentq(lambda at: np.interp(at, steps, fpr + tpr - 1), 0, steps[-1])
    assert curve.equal_error_rate() == pytest.approx(np.interp(crossing, steps, fpr), abs=1e-9)

    threshold = curve.threshold_for(far)
    assert (scores[~same] >= threshold).mean() <= far
    if (lower := scores[scores < threshold]).size:
        assert (scores[~same] >= lower.max()).mean() > far


def test_it_fits_on_some_identities_and_reports_on_the_others():
    pairs = population(0)
    found, (fit, others) = calibrate(pairs, 0.01), split_by_identity(pairs, 0)
    assert not set(fit.identities.flat) & set(others.identities.flat)
    assert found.identities == (10, 10)
    assert found.threshold == error_curve(fit.scores, fit.same).threshold_for(0.01)
    assert found.far.value == (others.scores[~others.same] >= found.threshold).mean()
    assert found.frr.value == (others.scores[others.same] < found.threshold).mean()


def test_intervals_by_identity_hold_the_true_rate_where_those_by_pair_do_not():
    true_far, held = 0.5 * (1 - math.erf(1.5 / (2 * 1.32) ** 0.5)), np.zeros(2)
    for seed in range(30):
        pairs = population(seed, photos=4)
        for at, identities in enumerate((pairs.identities, None)):
            low, high = error_rates(Pairs(pairs.scores, pairs.same, identities), 1.5)[0].interval
            held[at] += low <= true_far <= high
    assert held[0] >= 25 and held[1] <= 18


def test_the_command_gives_rates_curves_and_a_plot(cli, tmp_path):
    pairs = population(0)
    file, plot = write(tmp_path / "s.csv", pairs), tmp_path / "plot.png"
    found = cli.json("calibrate", file, "--far", "1%", "--plot", plot)
    assert found["far"] == (pairs.scores[~pairs.same] >= found["threshold"]).mean() <= 0.01
    assert found["frr"] == (pairs.scores[pairs.same] < found["threshold"]).mean()
    assert found["intervals"]["eer"][0] < found["eer"] < found["intervals"]["eer"][1]
    assert sum(found["histogram"]["genuine"]) == pairs.same.sum()
    assert found["curve"]["far"][-1] == 1 and found["identities"] is None
    assert "optimistic" in cli.err and plot.read_bytes().startswith(b"\x89PNG")
    assert str(found["threshold"]) in cli("calibrate", file)


def test_distances_give_the_mirrored_threshold_and_are_named(cli, tmp_path):
    pairs = population(0, people=10)
    plain = cli.json("calibrate", write(tmp_path / "s.csv", pairs))
    mirrored = cli.json("calibrate", write(tmp_path / "d.csv", pairs, sign=-1))
    assert "lower is taken to mean closer" in cli.err and mirrored["lower_is_closer"]
    assert [mirrored[key] for key in ("eer", "far", "frr")] == [
        plain[k] for k in ("eer", "far", "frr")
    ]
    assert mirrored["threshold"] == -plain["threshold"]
    assert "wrong way round" in cli.refuses("calibrate", tmp_path / "d.csv", "--closer", "higher")


def test_a_rate_that_the_pairs_cannot_support_is_refused(cli, tmp_path):
    file = write(tmp_path / "s.csv", population(0, people=10))
    message = cli.refuses("calibrate", file, "--far", 0.001)
    assert "3,000 impostor pairs" in message and "1,620" in message and "--far 0.0019" in message
    assert cli.json("calibrate", file, "--far", 0.0019)["far"] <= 0.0019
    few = cli.json("calibrate", write(file, population(0, people=3, photos=3)))
    assert few["target_far"] is None and few["threshold"] == few["eer_threshold"]


@pytest.mark.parametrize("names", ["identity_a,identity_b", "ID 1,ID 2", "probe,reference"])
def test_identities_are_found_under_any_headings(tmp_path, names):
    pairs = population(0, people=4)
    found = read_pairs(write(tmp_path / "s.csv", pairs, f"score,label,{names}"))
    assert found.identities.tolist() == pairs.identities.tolist()


def test_one_name_in_two_spellings_is_pointed_out(tmp_path, capsys):
    (tmp_path / "s.csv").write_text("score,label,a,b\n0.9,1,Anna,Anna\n0.1,0,anna.,Bo")
    read_pairs(tmp_path / "s.csv")
    assert "'Anna' and 'anna.'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffResults\r\n\r\nLabel;Score\r\n1;0,5\r\n0;\u22121,25\r\n0;1.200,5\r\n",
        'score,label\n"0,5",TRUE\n"-1,25",FALSE\n"1200,5",FALSE',
        'score\tlabel\n5e-1\t1.0\n-1.25\t0.0\n\n"1,200.5"\t0.0\n',
    ],
)
def test_scores_as_people_save_them(tmp_path, text):
    (tmp_path / "s.csv").write_text(text, newline="")
    pairs = read_pairs(tmp_path / "s.csv")
    assert pairs.scores.tolist() == [0.5, -1.25, 1200.5] and pairs.same.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("score,label\n", "no rows"),
        ("0.5,1\n0.2,0", "no header"),
        ("score,label\n0.5,1\n0.6,1", "only one class"),
        ("score,label\n0.5,1\nnan,0", "line 3: 'nan' is not a score"),
        ("score,label\n0.5,1\n,0", "line 3"),
        ("score,label\n0.5,1\n0.1,2", "line 3: '2' is not a label"),
        ("score,label\n0.5,1\n0.1,0\n0.2,-1", "line 4"),
        ("score,label\n0,5,1\n0,1,0", "3 cells"),
        ("score;label\n1,234;1\n2,345;0", "decimal comma or a thousands"),
        ("score;label\n0,5;1\n0.25;0", "line 3"),
        ("score,label,id_a,id_b\n0.5,1,x,x\n0.1,1,x,y", "line 3: the identities"),
    ],
)
def test_bad_scores_are_named(cli, tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    assert message in cli.refuses("calibrate", tmp_path / "s.csv")


def test_a_threshold_is_stored_with_its_version_and_replaces_nothing_else(cli, tmp_path):
    file, out = write(tmp_path / "s.csv", population(0, people=10)), tmp_path / "t.json"
    assert "--feature-version" in cli.refuses("calibrate", file, "--out", out)
    assert "would be lost" in cli.refuses(
        "calibrate", file, "--out", file, "--feature-version", "a"
    )
    found = cli.json("calibrate", file, "--out", out, "--feature-version", "a")
    assert load_threshold(out).threshold == found["threshold"]
    assert not cli.json("monitor", file, "--threshold", out, "--feature-version", "a")["shifted"]
    assert "version a" in cli.refuses("monitor", file, "--threshold", out, "--feature-version", "b")

    out.write_text(newer := json.dumps(json.loads(out.read_text()) | {"format": 2, "more": 1}))
    assert "has format 2" in cli.refuses("monitor", file, "--threshold", out)
    cli.refuses("calibrate", file, "--out", out, "--feature-version", "a")
    assert out.read_text() == newer


def test_format_1_opens_whole_and_monitors(cli, tmp_path):
    """It was calibrated on `population(0)`. Never regenerate it."""
    assert load_threshold(STORED).model_dump(mode="json") == json.loads(STORED.read_text())
    log = write(tmp_path / "log.csv", population(1), "score")
    assert "No shift" in cli("monitor", log, "--threshold", STORED)
    cli("monitor", write(log, population(1), "score", sign=-3), "--threshold", STORED, expect=1)
    assert "have shifted" in cli.err
    log.write_text("score,feature_version\n" + "0.5,other\n" * 40)
    assert "have other" in cli.refuses("monitor", log, "--threshold", STORED)
    log.write_text("score\n0.5\n")
    assert "too few" in cli.refuses("monitor", log, "--threshold", STORED)


def test_the_monitor_ignores_other_people_and_another_mixture_but_not_a_shift():
    threshold = Threshold.of(calibrate(population(0, people=40, photos=4)), "a", None)
    for seed in range(1, 11):
        log = population(seed, people=40, photos=4)
        mostly_genuine = np.append(log.scores[log.same], log.scores[~log.same][::200])
        for scores in (log.scores, mostly_genuine):
            assert not monitor(threshold, scores)["all"].shifted
        assert monitor(threshold, log.scores - 1.5)["all"].shifted
        shifts = monitor(threshold, log.scores - 2 * log.same, log.same)
        assert shifts["genuine"].shifted and not shifts["impostor"].shifted


def test_the_monitor_sees_false_accepts_that_hardly_move_the_distribution():
    threshold = Threshold.of(calibrate(population(0)), "a", None)
    log = population(1)
    log.scores[::8] += 9
    shift = monitor(threshold, log.scores, log.same)["impostor"]
    assert shift.shifted and shift.gap < shift.limit
