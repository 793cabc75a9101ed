"""Files that a player shows rightly. Each holds the ten frames of base.mp4."""

from pathlib import Path

import numpy as np
import pytest

from cookbook.inputs.video import frame_rate, read_frames, read_timed_frames

VIDEOS = Path(__file__).with_name("videos")


@pytest.mark.parametrize(
    ("name", "turned"),
    [("hflip.mp4", lambda frame: frame[:, ::-1]), ("transpose.mp4", lambda f: f.swapaxes(0, 1))],
)
def test_a_display_matrix_may_mirror(name, turned):
    base = next(read_frames(VIDEOS / "base.mp4"))
    np.testing.assert_array_equal(next(read_frames(VIDEOS / name)), turned(base))


@pytest.mark.parametrize("name", ["base.mp4", "base.h264", "base.avi", "offset.mkv"])
def test_each_container_has_ten_frames_a_second_and_is_whole(name, capsys):
    assert frame_rate(VIDEOS / name) == 10
    seconds = [frame.seconds for frame in read_timed_frames(VIDEOS / name)]
    assert seconds == pytest.approx(np.arange(10) / 10)
    assert not capsys.readouterr().err
