"""Which detection continues which track, one frame at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cookbook.tracking.association import (
    SIMILAR_HEIGHT,
    SOLVERS,
    BoxFilter,
    ImpostorStats,
    camera_shift,
    centres,
    iou,
)
from cookbook.tracking.mot import Boxes
from cookbook.vectors.distances import Doubles

_MEMORY = 0.9  # of a track's embedding, as in BoT-SORT
_PAN_FRAMES = 10
_WEAK_IOU = 0.5  # that a weak detection needs, as in ByteTrack
_CLOSE_IOU = 0.5  # that appearance needs to lower a cost, as in BoT-SORT
_CLEAR_IOU = 0.2  # a box that overlaps another by more may show that other


@dataclass(frozen=True)
class Settings:
    fps: float = 25.0
    birth_score: float = 0.7  # weaker detections may continue a track, and start none
    min_iou: float = 0.2
    min_hits: int = 3
    max_age: float = 1.0  # seconds
    appearance: float = 0.5  # its share of the cost
    # These two gain on some footage and lose on other, so they wait to be asked for.
    reidentify: bool = False  # appearance counts for every pair, and may overrule the gate
    fill: float | None = None  # the longest gap to fill afterwards, in seconds
    solver: str = "hungarian"
    camera: bool = True


@dataclass
class Track:
    motion: BoxFilter
    embedding: Doubles | None
    id: int = 0  # until it is confirmed
    unsure: int = 0  # its sightings before that
    missed: int = 0
    sightings: list[tuple[int, Doubles, float]] = field(default_factory=list)  # frame, box, score


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.alive: list[Track] = []
        self.confirmed: list[Track] = []
        self.camera = np.zeros(2)  # how far the picture has moved since the first frame
        self._pan: Doubles = np.zeros(2)  # its recent pace, for frames that cannot show it
        self._steps = 0
        self._impostors = ImpostorStats()

    def step(self, frame: int, boxes: Doubles, scores: Doubles, embeddings: Doubles | None) -> None:
        """Call it for every frame while a track is alive, with or without detections."""
        self._steps += 1
        strong = scores >= self.settings.birth_score
        self._predict(boxes)
        if embeddings is not None:
            self._impostors.update(boxes[strong], embeddings[strong])
        partners = self._associate(self._costs(boxes, embeddings, strong), strong)

        clear = strong & ((iou(boxes, boxes) > _CLEAR_IOU).sum(axis=1) == 1)
        for track in self.alive:
            track.missed += 1
        for at, box in enumerate(boxes):
            embedding = None if embeddings is None else embeddings[at]
            if at in partners:
                self._continue(track := partners[at], box, embedding if clear[at] else None)
            elif strong[at]:
                self.alive.append(track := Track(BoxFilter(box, self.settings.fps), embedding))
            else:
                continue
            track.sightings.append((frame, track.motion.box, float(scores[at])))
            # What is there from the start has had no time to prove itself.
            if not track.id and len(track.sightings) >= min(self.settings.min_hits, self._steps):
                self.confirmed.append(track)
                track.id, track.unsure = len(self.confirmed), len(track.sightings) - 1
        patience = max(1, self.settings.max_age * self.settings.fps)
        self.alive = [t for t in self.alive if t.missed <= (patience if t.id else 1)]

    def _predicted(self) -> Doubles:
        return np.reshape([track.motion.box for track in self.alive], (-1, 4))

    def _predict(self, boxes: Doubles) -> None:
        for track in self.alive:
            track.motion.predict(seen=not track.missed)
        if self.settings.camera:
            witnesses, shift = self._predicted()[[not t.missed for t in self.alive]], self._pan
            if len(witnesses) and len(boxes):
                shift = camera_shift(witnesses, boxes)
                self._pan = self._pan + (shift - self._pan) / min(self._steps, _PAN_FRAMES)
            self.camera = self.camera + shift
            for track in self.alive:
                track.motion.shift(shift)

    def _costs(
        self, boxes: Doubles, embeddings: Doubles | None, strong: NDArray[np.bool_]
    ) -> Doubles:
        settings, predicted = self.settings, self._predicted()
        overlap = iou(predicted, boxes)
        costs, allowed = 1 - overlap, overlap >= settings.min_iou
        if embeddings is not None and self.alive and self._impostors.known:
            alike, usual = self._impostors.marks()
            apart = self._impostors.distances(
                np.array([track.embedding for track in self.alive]), embeddings
            )
            mixed = costs + settings.appearance * (np.minimum(apart / usual, 1) - costs)
            is_sure = (apart < alike) & (overlap >= _CLOSE_IOU)
            costs = np.where(is_sure, np.minimum(costs, mixed), costs)
            if settings.reidentify:
                costs = mixed
                # A look-alike needs no overlap. Its reach is half a height, plus one a second.
                hidden = np.array([[track.missed / settings.fps] for track in self.alive])
                gap = np.linalg.norm(centres(predicted)[:, None] - centres(boxes), axis=2)
                near = gap < predicted[:, 3:] * (0.5 + hidden)
                near &= np.abs(np.log(boxes[:, 3] / predicted[:, 3:])) < SIMILAR_HEIGHT
                allowed &= (hidden == 0) | (apart < usual)
                allowed |= near & (apart < alike)
        return np.where(allowed & (strong | (overlap >= _WEAK_IOU)), costs, np.inf)

    def _associate(self, costs: Doubles, strong: NDArray[np.bool_]) -> dict[int, Track]:
        """Confirmed tracks choose first, and strong detections go first, as in ByteTrack."""
        confirmed = np.array([bool(track.id) for track in self.alive], bool)
        partners = {}
        for rows, columns in ((confirmed, strong), (~confirmed, strong), (confirmed, ~strong)):
            offered = np.where(np.outer(rows, columns), costs, np.inf)
            for row, column in SOLVERS[self.settings.solver](offered):
                partners[column] = self.alive[row]
                costs[row] = costs[:, column] = np.inf
        return partners

    @staticmethod
    def _continue(track: Track, box: Doubles, embedding: Doubles | None) -> None:
        track.motion.correct(box)
        track.missed = 0
        if embedding is not None and track.embedding is not None:
            kept = min(_MEMORY, 1 - 1 / (len(track.sightings) + 1))  # a plain mean at first
            track.embedding = kept * track.embedding + (1 - kept) * embedding


def usual_birth_score(scores: Doubles) -> float:
    """ByteTrack's 0.7, of the best score. Scores that are no probabilities have only an order."""
    if not len(scores):
        return Settings.birth_score
    if scores.min() >= 0 and scores.max() <= 1:
        return Settings.birth_score * float(scores.max())
    return float(np.median(scores))


def track_boxes(detections: Boxes, settings: Settings, embeddings: Doubles | None = None) -> Boxes:
    """Link detections into tracks. `embeddings` has a unit vector for each of them."""
    tracker, camera = Tracker(settings), {}
    for frame in _frames(detections, tracker):
        rows = detections.in_frame(frame)
        seen = None if embeddings is None or not settings.appearance else embeddings[rows]
        tracker.step(frame, detections.boxes[rows], detections.scores[rows], seen)
        camera[frame] = np.pad(tracker.camera, (0, 2))
    found = []
    for track in tracker.confirmed:
        if settings.fill is None:
            sightings = track.sightings[track.unsure :]
        else:
            sightings = _filled(track, camera, settings.fill * settings.fps)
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
    """Fill a track's gaps, assuming that it moved in a straight line through the scene."""
    sightings = list(track.sightings)
    for (start, first, before), (end, last, after) in pairwise(track.sightings):
        if end - start - 1 > longest:
            continue
        for frame in range(start + 1, end):
            share = (frame - start) / (end - start)
            box = (1 - share) * (first - camera[start]) + share * (last - camera[end])
            sightings.append((frame, box + camera[frame], min(before, after)))
    return sightings
