"""Frames of a video file as a player shows them, and a way to write some."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.core.atomic import atomic_file
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.locations import similar_path
from cookbook.inputs.photos import MAX_MEGAPIXELS, Pixels

with needs_extra("video", "Reading or writing a video"):
    import av

# Others, such as playlists, would have FFmpeg open further files or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,h264,hevc,m4v,mjpeg,yuv4mpegpipe"
_WRITTEN = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_USUAL_FPS = 25


def frame_rate(path: Path) -> float:
    with _opened(path) as stream:
        return float(stream.average_rate or stream.guessed_rate or _USUAL_FPS)


def read_frames(path: Path) -> Iterator[Pixels]:
    """Upright `(height, width, 3)` RGB, one at a time, so that any length fits in memory."""
    with _opened(path) as stream:
        for frame in stream.container.decode(stream):
            pixels = frame.to_ndarray(format="rgb24")
            yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(f"Cannot write {path}. End its name with {' or '.join(_WRITTEN)}.")


def write_video(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """H.264. The file appears whole or not at all."""
    check_video_name(path)
    with atomic_file(path) as file, av.open(file, "w", _WRITTEN[path.suffix.lower()]) as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        for number, pixels in enumerate(frames):
            odd = [(0, side % 2) for side in pixels.shape[:2]]  # which players cannot show
            even = np.pad(pixels, [*odd, (0, 0)], "edge")
            if not number:
                stream.height, stream.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise InputError(f"There is no video at {path}.{similar_path(path) or ' Check the path.'}")
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, metadata_errors="replace") as container,
        ):
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise InputError(f"{path} holds no pictures that can be read. Name a video.")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_MEGAPIXELS * 1e6:
                raise InputError(f"{path} is over {MAX_MEGAPIXELS} megapixels. Scale it down.")
            yield stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"Cannot read {path} as a video ({error.strerror}). Copy it again, or make it an MP4."
        ) from error
