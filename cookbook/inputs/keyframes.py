"""A video in a photo library: its tags, and a few frames from across its length."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any, BinaryIO

from PIL import Image

from cookbook.inputs.capture import Capture, Source
from cookbook.inputs.clock import local_time, time_in_tag
from cookbook.inputs.metadata import with_camera
from cookbook.inputs.photos import (
    MAX_MEGAPIXELS,
    Decoded,
    PhotoError,
    Sizing,
    as_photo_error,
    fitted,
)
from cookbook.inputs.video import open_container, promised_seconds, upright

_MOST_FRAMES = 12
_SECONDS_APART = 1.5  # at least
_MOST_DECODED = 300  # frames after a keyframe, on the way to a sampled one
_APPLE = "com.apple.quicktime."
_ISO_6709 = re.compile(r"([-+]\d+(?:\.\d+)?)([-+]\d+(?:\.\d+)?)")


def sample_video(stream: BinaryIO, preprocessing: Sizing) -> list[Decoded]:
    """Return the middle frame of each of a few equal parts."""
    with _opened(stream) as video:
        capture, length, found = _capture(video), promised_seconds(video), {}
        count = min(max(math.ceil(length / _SECONDS_APART), 1), _MOST_FRAMES)
        for part in range(count):
            if reached := _frame_at(video, length * (part + 0.5) / count):
                second, image = round(reached[0], 2), Image.fromarray(upright(reached[1]))
                found[second] = Decoded(
                    fitted(image, preprocessing), image.size, capture, second, length
                )
    if not found:
        raise PhotoError("it holds no frame that can be read")
    return list(found.values())


def peek_video(stream: BinaryIO) -> Capture:
    with _opened(stream) as video:
        return _capture(video)


@contextmanager
def _opened(stream: BinaryIO) -> Iterator[Any]:
    stream.seek(0)
    try:
        with as_photo_error(), open_container(stream) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise PhotoError("it holds no pictures that can be read")
            video = container.streams.video[0]
            if video.width * video.height > MAX_MEGAPIXELS * 1e6:
                raise PhotoError(f"its frames are over the limit of {MAX_MEGAPIXELS} megapixels")
            video.codec_context.thread_count = 1  # each core has a file of its own
            yield video
    except OSError as error:  # FFmpeg gives an errno for a damaged file too
        raise PhotoError(f"damaged or cut short ({error.strerror})") from error


def _frame_at(video: Any, second: float) -> tuple[float, Any] | None:
    start, reached = video.start_time or 0, None
    with suppress(ValueError, EOFError):  # a file that is cut short has its earlier frames
        if second:
            video.container.seek(start + round(second / video.time_base), stream=video)
        for frame in islice(video.container.decode(video), _MOST_DECODED):
            at = second if frame.pts is None else float((frame.pts - start) * video.time_base)
            reached = max(at, 0), frame
            if at >= second:
                break
    return reached


def _capture(video: Any) -> Capture:
    tags = {
        key.lower().removeprefix(_APPLE): text for key, text in video.container.metadata.items()
    }
    capture = with_camera(Capture(kind="video"), tags.get("make", ""), tags.get("model", ""))
    if position := _ISO_6709.match(tags.get("location.iso6709") or tags.get("location", "")):
        capture = capture.with_position(float(position[1]), float(position[2]))
    capture = capture.with_date(time_in_tag(tags.get("creationdate")), Source.VIDEO)
    if not capture.taken_at and (made := time_in_tag(tags.get("creation_time"))):
        seconds = datetime.fromisoformat(made.first).replace(tzinfo=UTC).timestamp()
        capture = capture.with_date(local_time(seconds, capture.lat, capture.lon), Source.VIDEO_UTC)
    capture = capture.with_labels("title", tags.get("title", ""))
    return capture.with_labels("caption", tags.get("description", ""), tags.get("comment", ""))
