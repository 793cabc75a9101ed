"""`cookbook video train`."""

import argparse

from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn
from cookbook.core.video_snapshot import MAX_FPS, MAX_FRAMES, METHODS, Packing

_SCENES = 200
_SIZES = range(32, 513)


def train(arguments: argparse.Namespace) -> None:
    folder = next(iter(arguments.paths), None)
    frames, fps = arguments.frames or 8, arguments.fps or 5.0
    size = arguments.size or (112 if folder else 64)
    if not (2 <= frames <= MAX_FRAMES and 1 <= fps <= MAX_FPS and size in _SIZES):
        raise InputError(
            f"Keep --frames from 2 to {MAX_FRAMES}, --fps from 1 to {MAX_FPS}, "
            f"and --size from {_SIZES[0]} to {_SIZES[-1]}."
        )
    with needs_extra("video-train", "Training on video"):
        from cookbook.recipes.video_table import table_row
        from cookbook.recipes.video_training import (
            BACKBONE,
            Trainer,
            check_model_folder,
            load_backbone,
        )
        from cookbook.samples.clips import list_clips, read_task
        from cookbook.samples.motion_task import motion_task

    methods = list(dict.fromkeys(arguments.method or METHODS))
    if arguments.out.is_file():
        raise InputError(f"{arguments.out} is a file. Name a folder for --out.")
    for method in methods:
        check_model_folder(arguments.out / method)
    if folder:
        list_clips(folder)  # refuses before any download
    picture = {name: given for name in ("mean", "std") if (given := getattr(arguments, name))}
    backbone = load_backbone(arguments.backbone or BACKBONE, size, **picture)
    if folder:
        task = read_task(folder, frames, fps, backbone.picture, warn)
    else:
        warn("No CLIPS were named, so these are made up: pans and zooms over photos.")
        task = motion_task(backbone.picture, frames, fps, _SCENES)
    trainer = Trainer(backbone, task, epochs=arguments.epochs or 4)
    packing: Packing = arguments.packing or "frame-major"
    rows = {m: table_row(trainer, trainer.deploy(m, arguments.out / m, packing)) for m in methods}

    if arguments.json:
        counts = {"train_clips": len(task.train), "test_clips": len(task.test)}
        say_json({"labels": task.labels, **counts, "methods": rows})
        return
    say_table([["method", *rows[methods[0]]], *([m, *row.values()] for m, row in rows.items())])
    say(
        f"Trained on {len(task.train)} clips and measured on {len(task.test)} others. Next: "
        f"cookbook video classify {arguments.out / methods[-1]} FILE"
    )
