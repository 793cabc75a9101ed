import json
import shutil

import numpy as np
import pytest

from cookbook.toolchain.evaluation.drift import measure_drift
from cookbook.vectors.embeddings import Embeddings

from helpers import write_photos

RANDOM = np.random.default_rng(0)
VECTORS = Embeddings(RANDOM.normal(size=(200, 16)), "a").vectors


def drift_to(vectors):
    return measure_drift(Embeddings(VECTORS, "a"), Embeddings(vectors, "b"))


@pytest.mark.parametrize(
    ("cosine", "verdict"),
    [(1, "compatible"), (0.991, "compatible"), (0.989, "do-not-mix"), (0.899, "risky")],
)
def test_verdicts(cosine, verdict):
    aside = np.random.default_rng(1).normal(size=VECTORS.shape)
    aside = Embeddings(aside - np.vecdot(aside, VECTORS)[:, None] * VECTORS, "a").vectors
    drift = drift_to(cosine * VECTORS + np.sqrt(1 - cosine**2) * aside)
    assert (drift.verdict, drift.cosine_mean) == (verdict, pytest.approx(cosine, abs=1e-5))
    assert (drift.neighbour_overlap == 1) == (cosine == 1)


def test_the_worst_photo_is_found():
    drift = drift_to(VECTORS * np.where(np.arange(200) == 7, -1, 1)[:, None])
    assert (drift.worst, drift.cosine_min) == (7, pytest.approx(-1))


def test_another_dimension_gets_the_overlap_alone():
    padded = drift_to(np.pad(VECTORS, ((0, 0), (4, 0))))
    assert (padded.verdict, padded.cosine_mean, padded.neighbour_overlap) == (
        "incomparable",
        None,
        1,
    )
    unrelated = drift_to(np.random.default_rng(2).normal(size=(200, 8)))
    assert unrelated.neighbour_overlap == pytest.approx(10 / 199, abs=0.02)


def test_the_command(cli, index, library, tiny_bundle, other_bundle, tmp_path):
    folder = tmp_path / "many"
    paths = write_photos(folder, 20)
    shutil.copy(paths[0], folder / "copy.jpg")
    for number in range(10):
        (folder / f"broken {number}.jpg").write_text(f"no photo {number}")
    index(folder)

    same = cli.json("drift", library, tiny_bundle.folder, "--photos", folder)
    assert (same["photos"], same["verdict"], same["neighbour_overlap"]) == (20, "compatible", 1)

    def drift(*flags):
        command = ["drift", tiny_bundle.folder, other_bundle.folder, "--photos", folder]
        return cli(*command, "--sample", 12, *flags, expect=1)

    found = json.loads(drift("--json", "--out", tmp_path / "drift.json"))
    assert (found["photos"], found["verdict"], found["same_space"]) == (12, "risky", False)
    assert json.loads(drift("--json")) == found != json.loads(drift("--json", "--seed", 1))
    recorded = json.loads((tmp_path / "drift.json").read_text())
    assert recorded["results"]["drift"]["cosine_mean"] == found["cosine_mean"]
    assert recorded["seeds"] == {"sample": 0} and recorded["data"]["photos"]
    assert "must not be mixed" in drift()
    assert "3 different photos" in cli.refuses(
        "drift", library, library, "--photos", folder, "--sample", 2
    )
