"""The job behind `cookbook track`: from a file of detections to a file of tracks."""

from pathlib import Path
from typing import Any

from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.display import PlainReport, Report
from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.resolve import load
from cookbook.tracking.footage import drawn, embed_crops, first_frame
from cookbook.tracking.mot import read_boxes, write_boxes
from cookbook.tracking.tracker import Settings, track_boxes, usual_birth_score


def track_file(
    detections: Path,
    *,
    out: Path,
    video: Path | None,
    draw: Path | None,
    bundle: str,
    online: bool,
    **tuning: Any,
) -> Report:
    """Track a file of detections. A setting in `tuning` that is None takes its default.

    `online` only states the default, which is that nothing is filled.
    """
    if not video and (draw or tuning.get("appearance") or tuning.get("reidentify")):
        cause = "--draw, --appearance and --reidentify need the frames."
        raise InputError(cause, "Add --video FILE.")
    if tuning.get("reidentify") and tuning.get("appearance") == 0:
        raise InputError("--reidentify needs appearance.", "Leave --appearance 0 out.")
    _check_outputs([detections, video], [out, draw])
    boxes, embeddings = read_boxes(detections), None
    chosen: dict[str, Any] = {"birth_score": usual_birth_score(boxes.scores)}
    if video:
        from cookbook.inputs.video import check_video_name, frame_rate, read_frames, write_video

        chosen["fps"] = frame_rate(video)
        if draw:
            check_video_name(draw)
    settings = Settings(**chosen | {k: v for k, v in tuning.items() if v is not None})
    if video and settings.appearance and len(boxes):
        extractor = FeatureExtractor(load(bundle))
        embeddings = embed_crops(boxes, read_frames(video), extractor, "Embedding boxes")
    tracks = track_boxes(boxes, settings, embeddings)
    write_boxes(out, tracks)
    if video and draw:
        write_video(draw, drawn(tracks, read_frames(video), first_frame(boxes)), chosen["fps"])

    if not len(boxes):
        warn(f"{detections} holds no detections.")
    elif len(tracks) < len(boxes) / 10:
        warn(
            "Few detections joined a track. Check that a higher score is better, and that frames "
            f"are numbered without steps. --birth-score is {settings.birth_score:.4g}."
        )
    count, used = len(set(tracks.ids)), {name: getattr(settings, name) for name in tuning}
    counts = {"tracks": count, "boxes": len(tracks), "detections": len(boxes)}
    line = (
        f"{counted(count, 'track')} from {counted(len(boxes), 'detection')}, by motion "
        f"{'alone' if embeddings is None else 'and appearance'}, are in {out}."
    )
    return PlainReport(
        counts | {"used_appearance": embeddings is not None, "settings": used}, [line]
    )


def _check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is no plain file.", "Name one to write.")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten.", "Choose another.")
        taken.append(path.resolve())
