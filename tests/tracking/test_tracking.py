import csv
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.bundle.encoders import FeatureExtractor
from cookbook.inputs.video import read_frames, write_video
from cookbook.lab.sequences import read_sequences, with_moving_camera
from cookbook.lab.tracker_trial import PUBLISHED, TOGETHER, score
from cookbook.resolve import load
from cookbook.tracking.association import greedy, hungarian
from cookbook.tracking.footage import embed_crops
from cookbook.tracking.mot import Boxes, read_boxes, write_boxes
from cookbook.tracking.tracker import Settings, track_boxes, usual_birth_score

ROWS = ["1,-1,10.5,20,30,40,0.9,-1,-1,-1", "2,-1,1200.25,-3,30,40,0.8,-1,-1,-1"]


def walker(frames, start=0, speed=4, top=50, score=0.9):
    return [[frame, -1, start + speed * frame, top, 40, 100, score] for frame in frames]


@given(st.lists(st.sampled_from([0.0, 0.2, 0.5, 0.7, 0.9, np.inf]), min_size=12, max_size=12))
def test_hungarian_has_the_least_total_and_no_solver_passes_the_gate(values):
    costs = np.reshape(values, (3, 4))
    least = min(costs[range(3), columns].clip(max=1).sum() for columns in permutations(range(4), 3))
    totals = []
    for pairs in (hungarian(costs), greedy(costs)):
        assert len({r for r, _ in pairs}) == len({c for _, c in pairs}) == len(pairs)
        totals.append(sum(costs[pair] for pair in pairs) + 3 - len(pairs))
    assert totals[0] == pytest.approx(least) and least - 1e-9 <= totals[1] <= 3


@pytest.mark.parametrize("solver", ["hungarian", "greedy"])
def test_a_track_is_carried_through_empty_frames_and_dies_after_a_second(solver):
    seen = [*range(1, 11), *range(16, 21), *range(36, 46), *range(80, 90), 10**8]
    found, settings = Boxes.of(walker(seen)), Settings(solver=solver)
    tracks = track_boxes(found, replace(settings, fill=0.4))
    assert tracks.frames[tracks.ids == 1].tolist() == [*range(1, 21), *range(36, 46)]  # short gaps
    assert tracks.frames[tracks.ids == 2].tolist() == list(range(80, 90))
    np.testing.assert_allclose(tracks.boxes[:, 0], 4 * tracks.frames, atol=3)
    assert set(track_boxes(found, settings).frames) == set(seen) - {80, 81, 10**8}


def test_objects_that_move_as_one_are_carried_through_empty_frames():
    seen = [*range(1, 21), *range(31, 40)]
    tracks = track_boxes(Boxes.of(walker(seen) + walker(seen, top=300)), Settings(fill=0.4))
    assert (len(set(tracks.ids)), len(tracks)) == (2, 78)


def test_online_tracks_do_not_depend_on_later_frames():
    random = np.random.default_rng(0)
    rows = np.array([r for top in (0, 60, 300) for r in walker(range(1, 60), top=top)], float)
    rows[:, 2:6] += random.normal(0, 3, (len(rows), 4))
    found = Boxes.of(rows[random.random(len(rows)) < 0.7])
    embeddings, early = random.normal(size=(len(found), 8)), found.frames <= 30
    whole = track_boxes(found, Settings(), embeddings)
    part = track_boxes(Boxes.of(found.rows()[early]), Settings(), embeddings[early])
    assert len(part) > 40 and part.rows().tolist() == whole.rows()[whole.frames <= 30].tolist()


def test_weak_and_fleeting_detections_start_no_track_but_weak_ones_continue_one():
    fading = walker(range(1, 6)) + walker(range(6, 20), score=0.3)
    clutter = walker(range(1, 20), top=300, score=0.3) + walker([8, 9], top=600)
    tracks = track_boxes(Boxes.of(fading + clutter), Settings())
    assert set(tracks.ids) == {1} and len(tracks) == 19


@pytest.mark.parametrize(
    ("scores", "birth"), [([0.1, 1], 0.7), ([0.1, 0.5], 0.35), ([5, 30, 120], 30), ([-1, -1], -1)]
)
def test_the_birth_score_follows_the_detectors_scale(scores, birth):
    assert usual_birth_score(np.array(scores)) == birth


@pytest.mark.parametrize("scale", [0.001, 1, 8])
def test_a_shake_wider_than_the_boxes_is_followed_at_any_size(scale):
    rows = np.array([r for n in range(3) for r in walker(range(40), 90 * n, n, 200 * n)], float)
    rows[:, 2] += np.where(rows[:, 0] % 7 < 3, 0, 50)
    rows[:, 2:6] *= scale
    followed, ignored = (track_boxes(Boxes.of(rows), Settings(camera=on)) for on in (True, False))
    assert (len(set(followed.ids)), len(followed)) == (3, 120) and len(set(ignored.ids)) > 3


def test_appearance_keeps_ids_when_two_objects_swap_places_unseen():
    before, after = range(1, 20), range(30, 40)
    rows = walker(before, 0, 0) + walker(before, 60, 0) + walker(after, 0, 0) + walker(after, 60, 0)
    found = Boxes.of(rows)
    embeddings = np.eye(2)[((found.boxes[:, 0] > 0) ^ (found.frames >= 30)).astype(int)]
    for seen, last_ids in ((None, [1, 2]), (embeddings, [2, 1])):
        tracks = track_boxes(found, Settings(reidentify=True), seen)
        last = tracks.in_frame(39)
        assert tracks.ids[last][tracks.boxes[last, 0].argsort()].tolist() == last_ids


def test_by_default_a_look_alike_needs_overlap():
    rows = walker(range(1, 20), 0, 0) + walker(range(30, 40), 60, 0) + walker(range(1, 40), 400, 0)
    found = Boxes.of(rows)
    embeddings = np.eye(2)[(found.boxes[:, 0] > 200).astype(int)]
    for reidentify, count in ((False, 3), (True, 2)):
        tracks = track_boxes(found, Settings(camera=False, reidentify=reidentify), embeddings)
        assert len(set(tracks.ids)) == count


def test_gaps_are_filled_only_when_asked(cli, tmp_path):
    write_boxes(tmp_path / "det.txt", Boxes.of(walker([*range(1, 11), *range(14, 21)])))
    command = ("track", tmp_path / "det.txt", "--out", tmp_path / "out.txt")
    flags = ([], ["--online"], ["--fill", 0], ["--fill", 0.2])
    assert [cli.json(*command, *each)["boxes"] for each in flags] == [17, 17, 17, 20]
    assert "--video" in cli.refuses(*command, "--reidentify")


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(ROWS[::-1]) + "\r\n\r\n",
        "\ufeff# made by a detector\nRun 3\n" + "\n".join(ROWS),
        "\n".join(ROWS).replace(",", ";").replace(".", ","),
        "\n".join(ROWS).replace(",", "\t"),
        "\n".join(f"  {row} " for row in ROWS).replace(",", "   "),
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + "\n".join(ROWS),
        "Score,Frame,W,H,X,Y\n0.9,1.0,30,40,10.5,20\n0.8,2.0,30,40,1200.25,-3",
    ],
)
def test_detections_as_people_save_them(tmp_path, text):
    (tmp_path / "det.txt").write_text(text, newline="")
    expected = [[float(cell) for cell in row.split(",")[:7]] for row in ROWS]
    assert read_boxes(tmp_path / "det.txt").rows().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a shopping list", "not MOTChallenge text"),
        (f"{ROWS[0]}\n2,-1,10,20,3", "line 2: 5 values where 10"),
        (f"2,-1\n{ROWS[0]}", "line 1"),
        (ROWS[0].replace(".", ","), "12 values"),
        (ROWS[0].replace("20", "nan"), "'nan' is not a number"),
        (ROWS[0].replace("30", "-30"), "must not be negative"),
        ("0.5,-1,10,20,30,40", "whole number"),
        ("frame,x1,y1,x2,y2\n1,10,20,30,40", "no column 'width'"),
        (f"{ROWS[0]}\n" * 1001, "limit is 1,000"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_detections_are_named(cli, tmp_path, text, message):
    (tmp_path / "det.txt").write_text(text)
    assert message in cli.refuses("track", tmp_path / "det.txt", "--out", tmp_path / "out.txt")
    assert not (tmp_path / "out.txt").exists()


def test_no_detections_give_no_tracks(cli, tmp_path):
    (tmp_path / "det.txt").touch()
    assert cli.json("track", tmp_path / "det.txt", "--out", tmp_path / "out.txt")["tracks"] == 0
    assert "no detections" in cli.err and (tmp_path / "out.txt").read_text() == ""


def test_the_command_reads_and_draws_a_video(cli, tiny_bundle, tmp_path):
    detections, video, out = tmp_path / "det.txt", tmp_path / "v.mp4", tmp_path / "out.txt"
    write_boxes(detections, Boxes.of(walker(range(1, 13)) + walker(range(1, 13), 150)))
    frames = [np.full((181, 241, 3), 90, np.uint8)] * 12  # blank, and of an odd size
    write_video(video, frames, 10)
    command = ("track", detections, "--out", out, "--bundle", tiny_bundle.folder)
    found = cli.json(*command, "--video", video, "--draw", tmp_path / "drawn.mp4")
    assert (found["tracks"], found["used_appearance"], found["settings"]["fps"]) == (2, True, 10)
    assert out.read_text().startswith("1,1,4,50,40,100,0.9,-1,-1,-1\n")
    first, *rest = read_frames(tmp_path / "drawn.mp4")
    assert len(rest) == 11 and np.ptp(first[120, 4]) > 60 > np.ptp(first[120, 100])

    assert "overwritten" in cli.refuses(*command, "--video", video, "--draw", video)
    assert "overwritten" in cli.refuses("track", detections, "--out", detections)
    assert "--video" in cli.refuses(*command, "--draw", tmp_path / "drawn.mp4")
    write_video(video, frames[:5], 10)
    assert "ends after 5" in cli.refuses(*command, "--video", video)
    write_video(video, [frame[:90, :120] for frame in frames], 10)
    assert "outside the video" in cli.refuses(*command, "--video", video)
    video.write_text("ffconcat version 1.0\nfile drawn.mp4\n")
    assert "as a video" in cli.refuses(*command, "--video", video)


def test_a_phones_video_is_turned_upright(tmp_path):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, :32] = 255
    write_video(tmp_path / "v.mp4", [pixels], 25)
    data = bytearray((tmp_path / "v.mp4").read_bytes())
    matrix = data.index(b"tkhd") + 44
    clockwise = np.array([0, 1, 0, -1, 0, 0, 0, 0, 16384]) * 65536
    data[matrix : matrix + 36] = clockwise.astype(">i4").tobytes()
    (tmp_path / "v.mp4").write_bytes(data)
    (frame,) = read_frames(tmp_path / "v.mp4")
    assert frame.shape == (64, 32, 3) and frame[:30].min() > 200 and frame[34:].max() < 50


def ours(embeddings=None, **changes):
    def run(sequence):
        usual = Settings(sequence.fps, usual_birth_score(sequence.detections.scores), **changes)
        seen = embeddings[sequence.name] if embeddings else None
        return track_boxes(sequence.detections, usual, seen)

    return run


@pytest.fixture(scope="module")
def tud(test_data):
    return read_sequences(test_data / "tracking")


@pytest.fixture(scope="module")
def embeddings(tud):
    extractor = FeatureExtractor(load("appearance"))
    return {each.name: embed_crops(each.detections, each.frames(), extractor, None) for each in tud}


def test_the_scorer_gives_the_published_scores_of_a_known_output(test_data, tud):
    folder = test_data / "tracking"
    found = score(lambda s: read_boxes(folder / s.name / "reference_tracker.txt"), tud)
    published = csv.DictReader((folder / "published.csv").read_text().splitlines())
    known = {row["sequence"]: row for row in published if row["input"] == "reference_tracker.txt"}
    for sequence in tud:
        row, due = found[sequence.name], known[sequence.name]
        assert (row["MOTA"], row["IDF1"]) == (float(due["mota"]), float(due["idf1"]))


@pytest.mark.parametrize("fill", [None, 0.4])
@pytest.mark.slow
def test_it_reaches_sort_and_appearance_helps(tud, embeddings, fill):
    alone, helped = (score(ours(seen, fill=fill), tud) for seen in (None, embeddings))
    assert min(alone["TUD-Campus"]["MOTA"], helped["TUD-Campus"]["MOTA"]) >= 62.7
    assert helped[TOGETHER]["IDF1"] > alone[TOGETHER]["IDF1"]


@pytest.mark.parametrize("pixels", [3, 8, 20])
@pytest.mark.slow
def test_it_matches_sort_on_a_moving_camera(tud, embeddings, pixels):
    moving = [with_moving_camera(sequence, 100, pixels, pixels) for sequence in tud]
    sort = score(PUBLISHED["SORT"], moving)[TOGETHER]
    for method in (ours(), ours(embeddings), ours(embeddings, fill=0.4, reidentify=True)):
        found = score(method, moving)[TOGETHER]
        assert found["MOTA"] >= sort["MOTA"] and found["IDF1"] >= sort["IDF1"]


@pytest.mark.slow
def test_the_command_at_its_defaults_on_a_shaken_video(cli, tud, tmp_path):
    moving = with_moving_camera(tud[0], 101, 8, 8)
    write_video(tmp_path / "video.mp4", moving.frames(), moving.fps)
    write_boxes(tmp_path / "det.txt", moving.detections)
    cli("track", tmp_path / "det.txt", "--video", tmp_path / "video.mp4", "--out", tmp_path / "out")
    assert score(lambda _: read_boxes(tmp_path / "out"), [moving])[TOGETHER]["MOTA"] >= 62.7
