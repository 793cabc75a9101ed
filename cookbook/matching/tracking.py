"""A whole file of detections to a whole file of tracks."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cookbook.inputs.mot import Boxes
from cookbook.matching.tracker import Settings, Track, Tracker
from cookbook.vectors.distances import Doubles

_LONGEST_FILL = 0.4  # seconds. Beyond that, a straight line is often wrong


def usual_birth_score(scores: Doubles) -> float:
    """ByteTrack's 0.7, of the best score. Scores that are no probabilities have only an order."""
    if not len(scores):
        return Settings.birth_score
    if scores.min() >= 0 and scores.max() <= 1:
        return Settings.birth_score * float(scores.max())
    return float(np.median(scores))


def track_boxes(
    detections: Boxes, settings: Settings, looks: Doubles | None = None, *, online: bool = False
) -> Boxes:
    """`looks` has a unit vector for each detection. `online` leaves out what hindsight adds."""
    tracker, camera = Tracker(settings), {}
    for frame in _frames(detections, tracker):
        rows = detections.in_frame(frame)
        seen = None if looks is None or not settings.appearance else looks[rows]
        tracker.step(frame, detections.boxes[rows], detections.scores[rows], seen)
        camera[frame] = np.pad(tracker.camera, (0, 2))
    found = []
    for track in tracker.confirmed:
        sightings = (
            track.sightings[track.unsure :]
            if online
            else _filled(track, camera, _LONGEST_FILL * settings.fps)
        )
        found += [[frame, track.id, *box, score] for frame, box, score in sightings]
    return Boxes.of(found)


def _frames(detections: Boxes, tracker: Tracker) -> Iterator[int]:
    """Empty frames count while a track is alive, and are skipped otherwise."""
    frame = 0
    for filled in np.unique(detections.frames).tolist():
        while tracker.alive and (frame := frame + 1) < filled:
            yield frame
        yield (frame := filled)


def _filled(
    track: Track, camera: dict[int, Doubles], longest: float
) -> list[tuple[int, Doubles, float]]:
    """While it was hidden, it went in a straight line through the scene."""
    sightings = list(track.sightings)
    for (start, first, before), (end, last, after) in pairwise(track.sightings):
        if end - start - 1 > max(longest, 1):
            continue
        for frame in range(start + 1, end):
            share = (frame - start) / (end - start)
            box = (1 - share) * (first - camera[start]) + share * (last - camera[end])
            sightings.append((frame, box + camera[frame], min(before, after)))
    return sightings
