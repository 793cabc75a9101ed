"""Any tracker beside published ones, scored by TrackEval, which is MOTChallenge's own scorer."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cookbook.core.errors import check_choice, needs_extra
from cookbook.core.processes import quietly
from cookbook.lab.sequences import Sequence, read_sequences
from cookbook.tracking.association import iou
from cookbook.tracking.mot import Boxes

with needs_extra("track-peers", "Scoring trackers"), quietly():
    import supervision
    import trackers
    from trackeval import metrics

TOGETHER = "together"
Method = Callable[[Sequence], Boxes]
Scores = dict[str, dict[str, float]]


def score_tracker(tracker: str | Callable[[Path], ArrayLike], folders: Iterable[Path]) -> Scores:
    """Return MOTA, IDF1, HOTA and the switches of id for each sequence, and for all `together`.

    `tracker` takes one of `sequence_folders`, and returns MOTChallenge's rows. Or it is `SORT`,
    `ByteTrack` or `BoT-SORT`, for Roboflow's implementation at its defaults.
    """
    places = {folder.name: folder for folder in folders}
    sequences = [read_sequences(folder, "det.txt")[0] for folder in places.values()]
    if isinstance(tracker, str):
        check_choice("tracker", tracker, PUBLISHED)
        return score(PUBLISHED[tracker], sequences)

    def tracks(sequence: Sequence) -> Boxes:
        return Boxes.of([row[:7] for row in np.asarray(tracker(places[sequence.name]))])

    return score(tracks, sequences)


def _published(kind: Any, sequence: Sequence, **options: Any) -> Boxes:
    tracker, detections, rows = kind(frame_rate=sequence.fps, **options), sequence.detections, []
    frames = sequence.frames() if kind is trackers.BoTSORTTracker else repeat(None)
    for frame, pixels in zip(range(1, detections.frames.max() + 1), frames, strict=False):
        here = detections.in_frame(frame)
        starts, sizes = np.hsplit(detections.boxes[here], 2)
        xyxy = np.hstack([starts, starts + sizes])
        given = supervision.Detections(xyxy, confidence=detections.scores[here])
        found = tracker.update(given, None if pixels is None else pixels[..., ::-1].copy())
        for corners, identity in zip(found.xyxy, found.tracker_id, strict=True):
            if identity >= 0:
                rows.append([frame, identity + 1, *corners[:2], *(corners[2:] - corners[:2]), 1])
    return Boxes.of(rows)


# Roboflow's implementations, at their defaults. BoT-SORT follows the camera in the pixels.
PUBLISHED: dict[str, Method] = {
    "SORT": partial(_published, trackers.SORTTracker),
    "ByteTrack": partial(_published, trackers.ByteTrackTracker),
    "BoT-SORT": partial(_published, trackers.BoTSORTTracker),
}


def score(method: Method, sequences: Iterable[Sequence]) -> Scores:
    """MOTA, IDF1 and HOTA in percent, and the switches of identity: for each, and for all."""
    quiet = {"PRINT_CONFIG": False}
    scorers = [metrics.CLEAR(dict(quiet)), metrics.Identity(dict(quiet)), metrics.HOTA()]
    cases = {s.name: _for_trackeval(s.truth, method(s)) for s in sequences}
    merged: dict[str, dict[str, Any]] = {name: {} for name in (*cases, TOGETHER)}
    for scorer in scorers:
        each = {name: scorer.eval_sequence(case) for name, case in cases.items()}
        for name, found in (each | {TOGETHER: scorer.combine_sequences(each)}).items():
            merged[name] |= found
    return {
        name: {key: round(100 * float(np.mean(found[key])), 1) for key in ("MOTA", "IDF1", "HOTA")}
        | {"switches": int(found["IDSW"])}
        for name, found in merged.items()
    }


def _for_trackeval(truth: Boxes, tracks: Boxes) -> dict[str, Any]:
    frames = np.union1d(truth.frames, tracks.frames)
    case: dict[str, Any] = {"num_timesteps": len(frames)}
    for side, boxes in (("gt", truth), ("tracker", tracks)):
        names, numbers = np.unique(boxes.ids, return_inverse=True)
        case[f"{side}_ids"] = [numbers[boxes.in_frame(frame)] for frame in frames]
        case |= {f"num_{side}_ids": len(names), f"num_{side}_dets": len(boxes)}
    case["similarity_scores"] = [
        iou(truth.boxes[truth.in_frame(frame)], tracks.boxes[tracks.in_frame(frame)])
        for frame in frames
    ]
    return case
