"""Frames of a video file as a player shows them, and a way to write some."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cookbook.core.errors import InputError, needs_extra, not_found
from cookbook.core.files import atomic_file
from cookbook.core.progress import warn
from cookbook.inputs.photos import MAX_MEGAPIXELS, Pixels

with needs_extra("video", "Reading or writing a video"):
    import av

# Others, such as playlists, would have FFmpeg open further files or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,h264,hevc,m4v,mjpeg,yuv4mpegpipe"
_WRITTEN = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_USUAL_FPS = 25
_MISSING_SECONDS = 0.5  # less than this is a container's rounding
STDIN = Path("-")


class TimedFrame(NamedTuple):
    seconds: float
    pixels: Callable[[], Pixels]  # most frames are never sampled, so none is converted unasked


def frame_rate(path: Path) -> float:
    with _opened(path) as stream:
        return float(_rate(stream))


def read_frames(path: Path) -> Iterator[Pixels]:
    """Yield upright `(height, width, 3)` RGB frames, so that any length fits in memory."""
    with _opened(path) as stream:
        for frame in stream.container.decode(stream):
            yield upright(frame)


def read_timed_frames(source: Path) -> Iterator[TimedFrame]:
    """Read a file, a camera such as /dev/video0, or `STDIN`. Damage ends it, with a warning."""
    with _opened(source, live=True) as stream:
        step, first, seconds = 1 / float(stream.guessed_rate or _USUAL_FPS), None, 0.0
        is_untimed = stream.container.format.name == "avi"  # it keeps only the order of decoding
        try:
            for number, frame in enumerate(stream.container.decode(stream)):
                seconds = number * step if is_untimed or frame.time is None else frame.time
                first = seconds if first is None else first
                if frame.duration and not is_untimed:
                    step = float(frame.duration * stream.time_base)
                yield TimedFrame(seconds - first, partial(upright, frame))
        except av.FFmpegError:
            if first is None:
                raise
            warn(f"{source} is damaged or cut short after {seconds - first:.1f} s.")
            return
        read, promised = seconds + step - (first or 0), promised_seconds(stream)
        is_its_own = stream.duration or len(stream.container.streams) == 1
        if source.is_file() and is_its_own and promised - read > _MISSING_SECONDS:
            warn(f"{source} is cut short: it holds {read:.1f} of {promised:.1f} s.")


def _rate(stream: Any) -> Any:
    # The average of a bare stream is FFmpeg's default, and an AVI's counts its empty frames.
    rates = [stream.average_rate, stream.guessed_rate]
    is_counted = stream.container.format.name not in ("avi", "h264", "hevc", "m4v")
    return next(filter(None, rates if is_counted else rates[::-1]), _USUAL_FPS)


def promised_seconds(stream: Any) -> float:
    """Return a video's length by its header. Where that is the whole file's, sound counts."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    container = stream.container
    # Matroska records where it ends, and the others how long they last.
    start = (container.start_time or 0) if "matroska" in container.format.name else 0
    return max(float((container.duration or 0) - start) / av.time_base, 0)


def upright(frame: Any) -> Pixels:
    """Turn and mirror a frame as its display matrix says."""
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(f"Cannot write {path}.", f"End its name with {' or '.join(_WRITTEN)}.")


def write_video(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Write H.264. The file appears whole or not at all."""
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


def open_container(file: Any) -> Any:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    return av.open(file, mode="r", container_options=options, metadata_errors="replace")


@contextmanager
def _container(path: Path, live: bool) -> Iterator[Any]:
    if live and path == STDIN:
        # Unbuffered, so that a frame does not wait for the ones behind it.
        with (
            open(sys.stdin.fileno(), "rb", 0, closefd=False) as pipe,
            open_container(pipe) as container,
        ):
            yield container
    elif live and path.is_char_device():
        with av.open(str(path), "r", "v4l2") as container:
            yield container
    elif path.is_file():
        with path.open("rb") as file, open_container(file) as container:
            yield container
    else:
        raise not_found("video at", path)


@contextmanager
def _opened(path: Path, *, live: bool = False) -> Iterator[Any]:
    try:
        with _container(path, live) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise InputError(f"{path} holds no pictures that can be read.", "Name a video.")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_MEGAPIXELS * 1e6:
                raise InputError(f"{path} is over {MAX_MEGAPIXELS} megapixels.", "Scale it down.")
            yield stream
    except (av.FFmpegError, OSError) as error:
        cause = f"Cannot read {path} as a video ({error.strerror})."
        raise InputError(cause, "Copy it again, or make it an MP4.") from error
