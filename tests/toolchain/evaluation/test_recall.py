import sys

import numpy as np
import pytest

from cookbook.bench.harness import peak_memory
from cookbook.toolchain.evaluation.recall import rank_answers, recall, recall_change
from cookbook.vectors.embeddings import Embeddings


def test_ranks_and_ties():
    photos = Embeddings([[1, 0], [0, 1], [0, 1], [-1, 0]], "s")
    captions = Embeddings([[1, 0.1], [1, 0.1], [0, 1]], "s")
    assert rank_answers(captions, photos, [0, 3, 1]).tolist() == [1, 4, 2]


def test_the_interval_is_binomial_over_photos_not_captions():
    ranks = np.repeat([1, 3, 7, 50], 100)
    once = recall(ranks, range(400))
    assert [once[depth].value for depth in (1, 5, 10)] == [25, 50, 75]
    assert (once[5].low, once[5].high) == pytest.approx((45.1, 54.9), abs=0.5)
    assert recall(np.repeat(ranks, 5), np.repeat(range(400), 5)) == once


def test_a_perfect_score_claims_no_certainty():
    assert recall(np.ones(20, int), range(20))[1].low == pytest.approx(83.9, abs=0.1)


def test_a_few_misses_rule_out_a_perfect_score():
    estimate = recall(np.repeat([1, 2], [105, 3]), range(108))[1]
    assert (estimate.low, estimate.high) == pytest.approx((92.15, 99.05), abs=0.05)


def test_a_difference_is_paired():
    reference = np.repeat([1, 50], 500)
    worse = np.where(np.arange(1000) < 10, 2, reference)
    change = recall_change(worse, reference, range(1000))
    assert change[1].value == -1 and -2 < change[1].low < change[1].high < 0
    assert (change[5].low, change[5].high) == (0, 0)


@pytest.mark.parametrize("rough", [False, True])
def test_peak_memory_counts_children(rough):
    hog = "import time; held = b'x' * 100_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {hog!r}])"
    assert 100 < peak_memory([sys.executable, "-c", parent], rough=rough).pss < 200
