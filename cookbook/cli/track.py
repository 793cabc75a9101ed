import argparse
import math
from typing import Any

from cookbook.cli.options import between, positive, user_path
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import counted

HELP = "Link a detector's boxes into tracks, by motion and, with a video, by appearance."
_SETTINGS = ("fps", "birth_score", "min_iou", "min_hits", "max_age", "appearance", "solver")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detections", type=user_path, metavar="DETECTIONS", help="MOTChallenge text")
    add("--out", type=user_path, required=True, metavar="FILE", help="the tracks, in that format")
    add("--video", type=user_path, metavar="FILE", help="the frames, for appearance")
    add("--draw", type=user_path, metavar="FILE", help="write the video with the tracks on it")
    add("--bundle", default="appearance", help="what makes the features (default: %(default)s)")
    add("--online", action="store_true", help="use no later frame, so fill no gap")
    tuning = parser.add_argument_group("tuning").add_argument
    share, score = between(0, 1), between(-math.inf, math.inf)
    tuning("--fps", type=between(0.1, 1000), metavar="N", help="default: the video's, or 25")
    tuning("--birth-score", type=score, metavar="X", help="the least that starts a track")
    tuning("--min-iou", type=share, metavar="X", help="the gate (default: 0.2)")
    tuning("--min-hits", type=positive, metavar="N", help="to confirm a track (default: 3)")
    tuning(
        "--max-age", type=between(0, 600), metavar="SECONDS", help="to wait for one (default: 1)"
    )
    tuning("--appearance", type=share, metavar="X", help="its share of the cost (default: 0.5)")
    tuning("--solver", choices=("hungarian", "greedy"), help="default: hungarian")


def run(arguments: argparse.Namespace) -> None:
    from cookbook.inputs.mot import read_boxes, write_boxes
    from cookbook.matching.features import FeatureExtractor
    from cookbook.matching.footage import drawn, first_frame, looks_of
    from cookbook.matching.tracker import Settings
    from cookbook.matching.tracking import track_boxes, usual_birth_score
    from cookbook.recipes.feature_bundles import feature_bundle

    _check_paths(arguments)
    detections, video, looks = read_boxes(arguments.detections), arguments.video, None
    chosen: dict[str, Any] = {"birth_score": usual_birth_score(detections.scores)}
    if video:
        from cookbook.inputs.video import check_video_name, frame_rate, read_frames, write_video

        chosen["fps"] = fps = frame_rate(video)
        if arguments.draw:
            check_video_name(arguments.draw)
    given = {name: getattr(arguments, name) for name in _SETTINGS}
    settings = Settings(**chosen | {k: v for k, v in given.items() if v is not None})

    if video and settings.appearance and len(detections):
        extractor = FeatureExtractor(feature_bundle(arguments.bundle))
        looks = looks_of(detections, read_frames(video), extractor, "Embedding boxes")
    tracks = track_boxes(detections, settings, looks, online=arguments.online)
    write_boxes(arguments.out, tracks)
    if arguments.draw:
        write_video(arguments.draw, drawn(tracks, read_frames(video), first_frame(detections)), fps)

    count = len(set(tracks.ids))
    if not len(detections):
        warn(f"{arguments.detections} holds no detections.")
    elif len(tracks) < len(detections) / 10:
        warn(
            "Few detections joined a track. Check that a higher score is better, and that frames "
            f"are numbered without steps. --birth-score is {settings.birth_score:.4g}."
        )
    if arguments.json:
        counts = {"tracks": count, "boxes": len(tracks), "detections": len(detections)}
        used = {name: getattr(settings, name) for name in _SETTINGS}
        say_json(counts | {"used_appearance": looks is not None, "settings": used})
    else:
        say(
            f"{counted(count, 'track')} from {counted(len(detections), 'detection')}, by motion "
            f"{'alone' if looks is None else 'and appearance'}, are in {arguments.out}."
        )


def _check_paths(arguments: argparse.Namespace) -> None:
    if not arguments.video and (arguments.draw or arguments.appearance):
        raise InputError("--draw and --appearance need the frames. Add --video FILE.")
    taken = [path.resolve() for path in (arguments.detections, arguments.video) if path]
    for path in filter(None, (arguments.out, arguments.draw)):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is no plain file. Name one to write.")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.append(path.resolve())
