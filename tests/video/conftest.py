import numpy as np
import pytest

from cookbook.cli import main
from cookbook.inputs.video import write_video
from cookbook.video.model import VideoModel

BACKBONE = """
import torch
from torch import nn

def make():
    layers = nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AvgPool2d(5), nn.Flatten()
    return nn.Sequential(*layers), (torch.zeros(1, 3, 32, 32),)
"""


def gliding_bar(seed, count=45):
    frames = np.random.default_rng(seed).integers(0, 60, (count, 32, 32, 3), np.uint8)
    for at, frame in enumerate(frames):
        frame[:, at * 26 // count :][:, :6] = 255
    return frames


@pytest.fixture(scope="session")
def bar_clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for seed in range(10):
        write_video(folder / "right" / f"{seed}.mp4", gliding_bar(seed), 30)
        write_video(folder / "left" / f"{seed}.MOV", gliding_bar(seed + 10)[::-1], 30)
    (folder / "left" / "broken.mp4").write_text("no video")
    return folder


@pytest.fixture(scope="session")
def bar_models(bar_clips, tmp_path_factory):
    """A tiny backbone with random weights, and two methods trained on it by the command."""
    folder = tmp_path_factory.mktemp("video")
    (folder / "net.py").write_text(BACKBONE)
    words = ["video", "train", bar_clips, "--out", folder, "--size", 32, "--epochs", 60]
    words += ["--backbone", f"{folder}/net.py:make", "--mean", *[0.5] * 3, "--std", *[0.5] * 3]
    words += ["--method", "split", "--method", "slicing", "--packing", "channel-major"]
    assert main([str(word) for word in words]) == 0
    return folder


@pytest.fixture(scope="session")
def split(bar_models):
    return VideoModel(bar_models / "split")


@pytest.fixture
def vectors(split):
    return [split.encode(frame) for frame in gliding_bar(99, 8)]
