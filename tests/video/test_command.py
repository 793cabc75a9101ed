import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from cookbook.core.errors import InputError
from cookbook.inputs.video import write_video
from cookbook.resolve import find_snapshot
from cookbook.video.clips import list_clips
from cookbook.video.model import VideoModel
from cookbook.video.sampling import Sample

from helpers import ROOT

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["paho"] = None
from cookbook.cli import main
sys.exit(main())
"""


@pytest.mark.parametrize("method", ["slicing", "split"])
def test_it_learns_the_direction(cli, bar_models, bar_clips, method):
    for label in ("left", "right"):
        for clip in (bar_clips / label).glob("?.*"):
            last = cli("video", "classify", bar_models / method, clip).splitlines()[-1]
            assert last.startswith(f"In all: {label}")


def test_a_pipe_is_classified_without_torch(cli, bar_models, tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (100, 32, 48, 3), np.uint8)
    write_video(clip := tmp_path / "a.mkv", frames, 25)
    words = ["video", "classify", bar_models / "slicing", "--json"]
    command = [sys.executable, "-c", WITHOUT_TORCH, *words, "-"]
    piped = subprocess.run(command, input=clip.read_bytes(), capture_output=True, check=True)
    assert piped.stdout.decode() == cli(*words, clip)
    *windows, last = map(json.loads, piped.stdout.splitlines())
    assert [window["start"] for window in windows] == [0, 0.8, 1.6, 2.4] and last["windows"] == 4


def test_a_stream_encodes_each_frame_once(split, monkeypatch):
    frames = np.random.default_rng(0).integers(0, 255, (12, 32, 32, 3), np.uint8)
    expected = [tuple(split.classify(frames[at : at + 8])) for at in range(5)]
    encode, calls = split.encode, []
    monkeypatch.setattr(split, "encode", lambda pixels: calls.append(1) or encode(pixels))
    verdicts = split.stream((Sample(at, at / 5, frame) for at, frame in enumerate(frames)), 1)
    assert [verdict.probabilities for verdict in verdicts] == expected and len(calls) == 12


def test_the_packing_is_part_of_the_identity(bar_models):
    snapshot = find_snapshot(bar_models / "slicing" / "window")
    assert snapshot.video.packing == "channel-major"
    other = snapshot.changed(video=snapshot.video.changed(packing="frame-major"))
    assert other.feature_version != snapshot.feature_version


def test_a_stored_model_still_runs():
    model = VideoModel(ROOT / "tests" / "formats" / "2" / "video")
    frames = np.zeros((8, 32, 32, 3), np.uint8)
    for at, frame in enumerate(frames):
        frame[:, 3 * at : 3 * at + 6] = 255
    found = [model.labels[model.classify(clip).argmax()] for clip in (frames, frames[::-1])]
    assert found == ["right", "left"]


def test_bad_input_is_named(cli, bar_models, bar_clips, tmp_path):
    write_video(short := tmp_path / "short.mp4", np.zeros((20, 32, 32, 3), np.uint8), 25)
    classify = ["video", "classify", bar_models / "slicing"]
    assert "too short" in cli.refuses(*classify, short)
    assert "as a video" in cli.refuses(*classify, bar_clips / "left" / "broken.mp4")
    assert "needs a broker" in cli.refuses(*classify, short, "--int8")
    assert "not for 'classify'" in cli.refuses(*classify, short, "--fps", 9)
    assert "no video model" in cli.refuses("video", "classify", bar_models, short)
    assert "--broker" in cli.refuses("video", "serve", bar_models / "split")
    shutil.copytree(bar_clips / "left", tmp_path / "tsn")
    assert "would be lost" in cli.refuses("video", "train", "--out", tmp_path)


def test_a_group_stays_on_one_side(tmp_path):
    rows = [f"{at}.mp4,{at % 2},{at // 4}" for at in range(40)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,group", *rows]))
    sides = {(entry.group, entry.held_out) for entry in list_clips(tmp_path)}
    assert len(sides) == 10 and sum(held_out for _, held_out in sides) == 3
    (tmp_path / "labels.csv").write_text("file,label,group,split\na,x,1,train\nb,x,1,Test")
    with pytest.raises(InputError, match="line 3: '1' is in both"):
        list_clips(tmp_path)


def test_the_real_clips_keep_their_split(test_data):
    held_out = [entry.held_out for entry in list_clips(test_data / "clips")]
    assert (len(held_out), sum(held_out)) == (300, 84)
