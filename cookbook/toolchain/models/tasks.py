"""What a network's outputs are taken to mean."""

import math
from collections.abc import Sequence

from cookbook.bundle.snapshot import Task
from cookbook.core.errors import InputError


def choose_task(
    own: Task | None, asked: Task | None, labels: Sequence[str], shape: tuple[int, ...]
) -> Task | None:
    """Return the task, given the model's and the user's. `shape` is that of the first output."""
    if own and asked and own.kind != asked.kind:
        raise InputError(f"This model's task is {own.kind}, not {asked.kind}.", "Leave --task out.")
    task, count = asked or own, len(labels)
    if task and task.kind == "detection":
        if count and count != shape[-1] - (task.decoder == "detr"):
            classes = shape[-1] - (task.decoder == "detr")
            raise InputError(f"There are {count} labels, and the detector has {classes} classes.")
        return task
    if count and task and task.kind == "embedding":
        raise InputError("An embedding has no classes.", "Leave --labels out.")
    is_one_row = math.prod(shape) == max(shape, default=0)
    if (count and count != math.prod(shape)) or (task and task.kind != "other" and not is_one_row):
        raise InputError(
            f"There are {count} labels, and the first output has the shape {shape}."
            if count
            else f"The first output has the shape {shape}, which is not one row.",
            "Give one label for each class, and an example with a batch of 1.",
        )
    return task or (Task(kind="classification") if count and is_one_row else None)
