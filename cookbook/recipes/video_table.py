"""One row for each way to classify video, on a task's held-out clips."""

from typing import Any

import numpy as np

from cookbook.matching.curves import error_curve
from cookbook.measure.estimates import mean_with_interval, wilson
from cookbook.recipes.video_training import Trained, Trainer
from cookbook.samples.clips import Task
from cookbook.vectors.embeddings import Floats
from cookbook.video.cost import running_cost
from cookbook.video.model import VideoModel


def held_out_probabilities(trainer: Trainer, model: VideoModel) -> Floats:
    """For each clip, the mean over its windows. They come from MNN."""

    def of_clip(windows: Any) -> Any:
        return np.mean([model.probabilities(trainer.encoded(model, w)) for w in windows], axis=0)

    return np.array([of_clip(clip.windows) for clip in trainer.task.test])


def quality(task: Task, probabilities: Floats) -> dict[str, float]:
    """Accuracy in percent with its 95% interval, and the mean of each class's AUC."""
    labels = task.labels
    answers = np.array([labels.index(clip.label) for clip in task.test])
    right = probabilities.argmax(axis=1) == answers
    groups = np.unique([clip.group for clip in task.test], return_inverse=True)[1]
    resampled = mean_with_interval(right.astype(np.float64), groups.tolist())
    least, most = wilson(int(right.sum()), len(right))  # resampling alone has no width at 100%
    scores = probabilities.astype(np.float64)
    areas = [error_curve(scores[:, at], answers == at).area() for at in range(len(labels))]
    return {
        "accuracy": round(100 * float(right.mean()), 1),
        "low": round(min(resampled.low, 100 * least), 1),
        "high": round(max(resampled.high, 100 * most), 1),
        "auc": round(float(np.mean(areas)), 3),
    }


def table_row(trainer: Trainer, trained: Trained) -> dict[str, float]:
    model, window = trained.model, trainer.task.test[0].windows[0]
    sent = 0
    if model.video.method == "split":
        from cookbook.video.device import window_messages

        windows = [trainer.encoded(model, clip.windows[0]) for clip in trainer.task.test]
        sent = sum(len(raw) for w in windows for raw in window_messages(model.video, w))
    return {
        **quality(trainer.task, held_out_probabilities(trainer, model)),
        **running_cost(model, window),
        "bytes_sent": round(sent / len(trainer.task.test)),
        "error_to_torch": trained.agreement.max_abs_error,
    }
