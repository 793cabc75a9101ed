"""The C library's file of vectors, and its ranking beside Python's."""

import random
import time

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from cookbook.bundle.writing import copy_with
from cookbook.photos.search import ranking
from cookbook.vectors import Gallery

from helpers import ROOT, flip_byte

BAD_ARGUMENT, DAMAGED, NEWER, OTHER_VERSION, BUSY = 1, 3, 4, 7, 8
DAY, HEADER, RECORD = 86400, 64, 56 + 4 * 32


def vectors(count, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, 32)) + np.linspace(-2, 2, 32)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "photos.vectors"


def test_the_same_vectors_rank_alike_through_changes(start, file):
    (driver := start())("store", file)
    assert len(driver.search(vectors(1)[0], 5)) == 0
    held, chance = {}, random.Random(0)
    for step, vector in enumerate(vectors(1500)):
        number = chance.randrange(700)
        if step > 900 and step % 4:
            driver("remove", number), held.pop(number, None)
        else:
            driver.add(number, 3 * vector), held.update({number: vector})
        if step % 100 == 0:
            driver(*chance.choice([["sync"], ["store", file], ["ids"]]))
            query = vectors(1, step + 1)[0]
            rows, cosines = Gallery([*held.values()]).search(query, 20)
            hits = driver.search(query, 20)
            assert hits[:, 0].tolist() == np.array([*held])[rows].tolist()
            assert hits[:, 2] == pytest.approx(cosines, abs=1e-6)
    driver.add(2**64 - 1, vector), driver("sync")
    assert {*map(int, driver.ask("ids")[1].split())} == {*held, 2**64 - 1}
    assert file.stat().st_size <= HEADER + 2 * RECORD * (len(held) + 1)


def test_dates_and_places_count_as_in_python(start, tiny_bundle, file, tmp_path):
    snapshot = tiny_bundle.snapshot
    weights = snapshot.ranking.weights.changed(time=0.4, location=0.3, freshness=0.1)
    settings = snapshot.ranking.changed(weights=weights, semantic_span=7, candidates=1000)
    model = snapshot.model.changed(logit_scale=20, logit_bias=-18)
    copy_with(tiny_bundle, snapshot.changed(ranking=settings, model=model), tmp_path / "bundle")
    (driver := start(tmp_path / "bundle"))("store", file)
    rows, query, random = vectors(400), vectors(1, 1)[0], np.random.default_rng(0)
    days, km = (random.choice([*range(30), np.nan], 400) for _ in range(2))
    for number, vector in enumerate(rows):
        position = km[number] / 111.195, 179.99 + 0 * km[number]
        driver.add(number, vector, (days[number] * DAY, *position, (number % 30 + 0.5) * DAY))
    periods, places = [(0, 2 * DAY), (9 * DAY, 9 * DAY)], [(0, -179.9999, 5.3), (50, 0, 1)]
    hits = driver.search(query, 150, 30 * DAY, periods, places)

    location = np.select([np.hypot(km, 1.12) <= reach for reach in (5.3, 10.6)], [1, 0.5])
    met = {"time": 1.0 * np.isin(days, (0, 1, 2, 9)), "location": location, "people": np.zeros(400)}
    logits = 20 * (rows @ query).astype(float) - 18
    scores = sum(ranking.score_shares(logits, met, np.zeros(400), settings).values())
    scores += 0.1 * ranking.freshness_signal(30 - np.arange(400) % 30, 14)
    best = np.argsort(-scores)[:150]
    assert hits[:, 0].tolist() == best.tolist()
    assert hits[:, 1] == pytest.approx(scores[best], abs=1e-5)
    matches = (met["time"] * location > 0) & (logits >= snapshot.thresholds.fair_match)
    assert hits[:, 3].tolist() == matches[best].tolist() and 0 < hits[:, 3].sum() < 150


def test_a_kill_loses_nothing_that_was_added(start, file):
    rows, done, chance = vectors(3000), set(), random.Random(0)
    for turn in range(12):
        (driver := start())("store", file)
        assert driver.ids() >= done
        for number in done:
            assert turn % 4 or driver.search(rows[number], 1)[0, 0] == number
        for number in range(100 * turn, 100 * turn + 3):
            driver.add(number, rows[number]), done.add(number)
        for step in range(60):  # replacing and syncing, so that it is often rewriting the file
            driver.send("add", 2999, *["nan"] * 4, *rows[2999])
            driver.send("sync" if step % 2 else "ids")
        time.sleep(chance.random() / 50)
        driver.child.kill(), driver.child.wait()


def test_a_torn_end_is_dropped_and_any_other_damage_is_refused_untouched(start, file, tmp_path):
    (driver := start())("store", file)
    for number, vector in enumerate(vectors(4)):
        driver.add(number, vector), driver("sync" if number == 2 else "ids")
    whole, synced, copy = file.read_bytes(), HEADER + 3 * RECORD, tmp_path / "copy"
    for at in range(1, len(whole), 13):
        for is_cut in (True, False):
            driver("store", file)
            copy.write_bytes(whole[:at] if is_cut else whole)
            if not is_cut:
                flip_byte(copy, at)
            before, (status, _) = copy.read_bytes(), driver.ask("store", copy)
            if at < synced:
                assert status == DAMAGED and copy.read_bytes() == before
            else:
                assert driver.ids() == {0, 1, 2}


def test_other_files_versions_and_writers_are_refused(start, file, other_bundle, tmp_path):
    (driver := start())("store", file)
    driver.add(1, vectors(1)[0])
    for facts, vector in ((0, [0] * 32), (0, ["nan"] * 32), (0, [1] * 31), (91, [1] * 32)):
        assert driver.ask("add", 2, *[facts] * 4, *vector)[0] == BAD_ARGUMENT
    assert (other := start(other_bundle)).ask("store", file)[0] == BUSY
    driver("store", tmp_path / "another")
    whole = file.read_bytes()
    assert other.ask("store", file)[0] == OTHER_VERSION and file.read_bytes() == whole
    header = whole[8:16] + bytes([2]) + whole[17:HEADER]
    newer = xxh3_64_intdigest(header).to_bytes(8, "little") + header
    for content, status in ((newer, NEWER), (b"somebody's notes " * 9, DAMAGED)):
        file.write_bytes(content)
        assert driver.ask("store", file)[0] == status and file.read_bytes() == content


def test_the_stored_example_of_its_format_opens(start, file):
    (folder,) = (ROOT / "tests/formats/3/library/bundles").iterdir()
    file.write_bytes((ROOT / "tests/formats/3/app.vectors").read_bytes())
    (driver := start(folder))("store", file)
    assert driver.ids() == {0, 2}
    hit = driver.search(np.eye(32)[2], 1, periods=[(1e9, 1e9)], places=[(43.5, 11.9, 1)])[0]
    assert (hit[0], hit[2]) == (2, 1) and hit[1] == pytest.approx(0.55 + 0.25 + 0.15)
