from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cookbook.core.errors import InputError
from cookbook.inputs.video import TimedFrame, read_timed_frames
from cookbook.video.sampling import Window, evenly_spaced


def timed(times):
    return [TimedFrame(time, partial(np.array, time)) for time in times]


def write_at(path, milliseconds, **options):
    """Noise, whose top row is white."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("libx264", 30, width=64, height=32)
        stream.codec_context.time_base = Fraction(1, 1000)
        for at in milliseconds:
            pixels = np.random.default_rng(at).integers(0, 99, (32, 64, 3), np.uint8)
            pixels[:4] = 255
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = at, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@given(st.lists(st.floats(0.001, 0.9), min_size=1, max_size=40), st.floats(1, 30))
def test_each_tick_gets_its_nearest_frame(steps, fps):
    times = np.cumsum([0, *steps])
    samples = list(evenly_spaced(timed(times), fps))
    assert [sample.number for sample in samples] == list(range(int((times[-1] + 1e-6) * fps) + 1))
    for number, seconds, chosen in samples:
        assert seconds == pytest.approx(number / fps)
        assert abs(chosen - seconds) <= np.abs(times - seconds).min() + 2e-6


def test_stamps_that_are_slightly_out_of_order_break_nothing():
    times = np.arange(30).reshape(-1, 3)[:, [0, 2, 1]].ravel() / 30
    assert [sample.number for sample in evenly_spaced(timed(times), 5)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("resumes", [60, -60])
def test_no_window_is_partial_or_spans_a_break(resumes):
    window, due = Window(3, stride=2), []
    for sample in evenly_spaced(timed([*range(6), *range(resumes, resumes + 4)]), 1):
        if window.add(sample.number, sample.seconds):
            due.append(list(window.items))
    assert due == [[0, 1, 2], [2, 3, 4], [resumes, resumes + 1, resumes + 2]]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_variable_rate_is_read_as_recorded(tmp_path, capsys, suffix):
    times = [*range(0, 1000, 20), *range(1000, 3000, 200)]
    write_at(path := tmp_path / f"a{suffix}", times)
    found = [frame.seconds * 1000 for frame in read_timed_frames(path)]
    assert found == pytest.approx(times) and not capsys.readouterr().err


def test_a_rotated_clip_is_upright(tmp_path, capsys):
    write_at(path := tmp_path / "a.mp4", range(0, 200, 40))
    raw, unit = path.read_bytes(), 0x10000
    matrix = raw.index(b"tkhd") + 44
    clockwise = np.array([0, unit, 0, -unit, 0, 0, 0, 0, unit << 14], ">i4").tobytes()
    path.write_bytes(raw[:matrix] + clockwise + raw[matrix + 36 :])
    pixels = next(read_timed_frames(path)).pixels()
    assert pixels.shape == (64, 32, 3) and pixels[:, -2].min() > 200
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("suffix", "options"), [(".mp4", {"movflags": "faststart"}), (".mkv", {})])
def test_a_truncated_clip_gives_its_start_and_is_named(tmp_path, capsys, suffix, options):
    write_at(path := tmp_path / f"a{suffix}", range(0, 4000, 40), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < len(list(read_timed_frames(path))) < 70
    warnings = capsys.readouterr().err.splitlines()
    assert len(warnings) == 1 and "cut short" in warnings[0] and str(path) in warnings[0]


def test_a_clip_without_its_index_is_refused(tmp_path):
    write_at(path := tmp_path / "a.mp4", range(0, 4000, 40))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="Copy it again"):
        list(read_timed_frames(path))
