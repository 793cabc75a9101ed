"""From a task to a folder that a device runs, for each method."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cookbook.backends.agreement import LIMITS, Agreement, measure_agreement
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import FeatureExtractor
from cookbook.bundle.snapshot import Tensor
from cookbook.bundle.writing import check_replaceable
from cookbook.core.cache import fresh_log
from cookbook.core.errors import CheckError, InputError
from cookbook.core.files import atomic_folder
from cookbook.core.progress import track
from cookbook.core.statistics import mean_with_interval, wilson
from cookbook.inputs.photos import Pixels, to_tensor
from cookbook.inputs.preprocessing import ON_FEATURES, Method, Packing, Preprocessing, Video
from cookbook.toolchain.models.exportable import ExportableModel
from cookbook.toolchain.models.modules import Flattened, describe_network
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.networks import cached_export, export_network
from cookbook.toolchain.targets import Target
from cookbook.vectors.embeddings import Floats
from cookbook.verification.curves import error_curve
from cookbook.video.clips import Task
from cookbook.video.model import FRAME, WINDOW, VideoModel, normalised, packed, running_cost
from cookbook.video.nets import Conv3dIn2d, Conv3dNet, Fusion, Recurrent, Sliced, exportable, train

BACKBONE = "features:timm/resnet18.a1_in1k"
_MNN = Target("mnn", opset=17)  # the older exporter, which is several times quicker
_HEAD_EPOCHS = 20
_CHECKED_CLIPS = 8


@dataclass(frozen=True)
class Backbone:
    network: ExportableModel
    picture: Preprocessing

    @cached_property
    def bundle(self) -> Bundle:
        return cached_export(self.network, _MNN)


def load_backbone(model: str, size: int, **picture: Any) -> Backbone:
    flags: dict[str, Any] = {"width": size, "height": size, "shorter_side": size, **picture}
    network = resolve_model(model).network(**flags)
    assert network.preprocessing
    return Backbone(network, network.preprocessing)


def check_model_folder(folder: Path) -> None:
    """Training may replace an older model, and nothing else."""
    if folder.is_file() or {path.name for path in folder.glob("*")} - {WINDOW, FRAME, ".DS_Store"}:
        raise InputError(f"{folder} is no video model, and would be lost.", "Choose another --out.")
    for part in (WINDOW, FRAME):
        check_replaceable(folder / part)


@dataclass(frozen=True)
class Trained:
    module: torch.nn.Module
    model: VideoModel
    agreement: Agreement  # of MNN with torch, from the pixels of held-out clips to the logits


class Trainer:
    """The methods share each frame's features, and the rewrite shares its Conv3D's weights."""

    def __init__(self, backbone: Backbone, task: Task, *, epochs: int, seed: int = 0) -> None:
        self.backbone, self.task, self._epochs, self._seed = backbone, task, epochs, seed
        self._windows = [window for clip in task.train for window in clip.windows]
        labels = task.labels
        self._answers = torch.tensor([labels.index(c.label) for c in task.train for _ in c.windows])
        self._known: dict[bytes, Floats] = {}

    def deploy(self, method: Method, folder: Path, packing: Packing = "frame-major") -> Trained:
        """Train, export to MNN, and check against torch. `packing` is for slicing."""
        check_model_folder(folder)
        video = self._settings(method, packing)
        module = self._trained(video)
        with atomic_folder(folder) as draft:
            network = self._prepared(module, video)
            export_network(network, _MNN.attempts(), draft / WINDOW, fresh_log(str(folder)))
            if video.features:
                shutil.copytree(self.backbone.bundle.folder, draft / FRAME)
            agreement = self._agreement(module, VideoModel(draft))
        return Trained(module, VideoModel(folder), agreement)

    def encoded(self, model: VideoModel, window: Pixels) -> list[Floats]:
        """Return what `model.encode` gives for each frame, without running the backbone."""
        frames = model.looked_at(list(window))
        return [(model.encode if model.video.packing else self._features)(f) for f in frames]

    def _features(self, pixels: Pixels) -> Floats:
        key = hashlib.sha256(pixels.tobytes()).digest()
        if key not in self._known:
            self._known[key] = normalised(self._extractor.of_pixels(pixels).ravel(), "l2")
        return self._known[key]

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.backbone.bundle)

    def _settings(self, method: Method, packing: Packing) -> Video:
        shared = {"method": method, "frames": len(self._windows[0]), "fps": self.task.fps}
        if method in ON_FEATURES:
            own = {"features": self._extractor.feature_version, "normalisation": "l2"}
        else:
            own = {"packing": {"conv3d": "5-d", "conv3d-2d": "frame-major"}.get(method, packing)}
        return Video.model_validate({**shared, **own, "picture": self.backbone.picture})

    def _trained(self, video: Video) -> torch.nn.Module:
        if video.method.startswith("conv3d"):
            return self._conv3d if video.method == "conv3d" else Conv3dIn2d(self._conv3d).eval()
        classes = len(self.task.labels)
        torch.manual_seed(self._seed)
        if video.packing:
            network = self.backbone.network
            width = int(np.prod(network.outputs[0].shape))
            sliced = Sliced(network.module, width, video.frames, video.packing, classes)
            self._train_on_pixels(sliced, video.packing, 2e-3, "Training slicing")
            return sliced
        features = self._all_features
        answers = self._answers
        if video.method == "frame":  # it learns from every frame
            features = features.flatten(0, 1)[:, None]
            answers = answers.repeat_interleave(video.frames)
        head: torch.nn.Module
        if video.method == "split":
            head = Recurrent(features, classes)
        else:
            head = Fusion(features, classes, learned=video.method == "tsn-learned")
        epochs = max(_HEAD_EPOCHS * len(self._answers) // len(answers), 1)
        train(head, lambda rows: features[list(rows)], answers, epochs=epochs, rate=3e-3)
        return head

    @cached_property
    def _all_features(self) -> torch.Tensor:
        windows = track(self._windows, "Embedding frames", len(self._windows))
        return torch.from_numpy(np.array([[self._features(f) for f in w] for w in windows]))

    @cached_property
    def _conv3d(self) -> Conv3dNet:
        torch.manual_seed(self._seed)
        net = Conv3dNet(len(self.task.labels))
        self._train_on_pixels(net, "5-d", 5e-3, "Training Conv3D")
        return net

    def _train_on_pixels(
        self, module: torch.nn.Module, packing: Packing, rate: float, progress: str
    ) -> None:
        def batch(rows: Sequence[int]) -> torch.Tensor:
            inputs = [packed(self._tensors(list(self._windows[row])), packing) for row in rows]
            return torch.from_numpy(np.concatenate(inputs))

        train(module, batch, self._answers, epochs=self._epochs, rate=rate, progress=progress)

    def _tensors(self, frames: Sequence[Pixels]) -> Floats:
        return np.concatenate([to_tensor(frame, self.backbone.picture) for frame in frames])

    def _in_torch(self, video: Video, frames: Sequence[Pixels]) -> Floats:
        """Return the window network's input, made without MNN."""
        if video.packing:
            return packed(self._tensors(frames), video.packing)
        with torch.no_grad():
            features = self.backbone.network.module(torch.from_numpy(self._tensors(frames)))[0]
        return normalised(features.flatten(1).numpy(), video.normalisation)[None]

    def _prepared(self, module: torch.nn.Module, video: Video) -> ExportableModel:
        count = 1 if video.method == "frame" else video.frames
        shape = (2, count, video.picture.height, video.picture.width, 3)
        noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)  # nobody's clips
        probes = [self._in_torch(video, list(frames)) for frames in noise]
        return ExportableModel(
            Flattened(exportable(module)).eval(),
            describe_network(f"video:{video.method}", module, None),
            (Tensor(name="window", shape=probes[0].shape, dtype="float32"),),
            (Tensor(name="logits", shape=(1, len(self.task.labels)), dtype="float32"),),
            None,
            tuple(self.task.labels),
            [{"window": probe} for probe in probes],
            video,
        )

    def _agreement(self, module: torch.nn.Module, model: VideoModel) -> Agreement:
        expected, found, clips = [], [], self.task.test
        for clip in clips[:: max(len(clips) // _CHECKED_CLIPS, 1)][:_CHECKED_CLIPS]:
            frames = model.looked_at(list(clip.windows[0]))
            with torch.no_grad():
                logits = module(torch.from_numpy(self._in_torch(model.video, frames)))
            expected.append({"logits": logits.numpy()})
            found.append({"logits": model.logits([model.encode(frame) for frame in frames])})
        agreement = measure_agreement(expected, found)
        if not agreement.within(LIMITS["float32"].outputs):
            raise CheckError(f"On MNN, {model.video.method} disagrees with torch ({agreement}).")
        return agreement


def held_out_probabilities(trainer: Trainer, model: VideoModel) -> Floats:
    """Return each clip's probabilities on MNN, averaged over its windows."""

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
