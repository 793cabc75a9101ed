"""dlib's ResNet-29 for face recognition, read from its .dat file into torch."""

import io
import math
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

# Each block's filters, and its stride.
_BLOCKS = (
    *[(32, 1)] * 3,
    *[(64, 2), (64, 1), (64, 1), (64, 1)],
    *[(128, 2), (128, 1), (128, 1)],
    *[(256, 2), (256, 1), (256, 1), (256, 2)],
)


class _Archive(io.BytesIO):
    """dlib's serialization. Only a file of a known digest gets here, so names lead the way."""

    def integer(self) -> int:
        return int.from_bytes(self.read(self.read(1)[0] & 0x0F), "little")

    def tensor_of(self, layer: bytes, skipped: int = 0) -> torch.Tensor:
        """Read the next such layer's parameters, which follow `skipped` integers and a version."""
        self.seek(self.getvalue().index(layer, self.tell()) + len(layer))
        shape = [self.integer() for _ in range(skipped + 5)][-4:]
        return torch.tensor(np.frombuffer(self.read(4 * math.prod(shape)), "<f4"))

    def convolution(self, depth: int, filters: int, side: int, stride: int) -> nn.Conv2d:
        """Read a convolution, and fold in the affine layer behind it."""
        stored = self.tensor_of(b"con_4")
        gain, shift = self.tensor_of(b"affine_").chunk(2)
        weight = stored[:-filters].reshape(filters, depth, side, side) * gain[:, None, None, None]
        conv = nn.Conv2d(depth, filters, side, stride, padding=side // 2 if stride == 1 else 0)
        conv.load_state_dict({"weight": weight, "bias": stored[-filters:] * gain + shift})
        return conv


class _Block(nn.Module):
    def __init__(self, archive: _Archive, depth: int, filters: int, stride: int) -> None:
        super().__init__()
        self.first = archive.convolution(depth, filters, 3, stride)
        self.second = archive.convolution(filters, filters, 3, 1)
        self.halves = stride == 2

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        branch = self.second(functional.relu(self.first(maps)))
        if self.halves:  # dlib adds maps of unequal sizes, as if zeros filled the smaller up
            maps = functional.avg_pool2d(maps, 2)
            if margin := maps.shape[2] - branch.shape[2]:
                branch = functional.pad(branch, (0, margin, 0, margin))
            if missing := branch.shape[1] - maps.shape[1]:
                maps = torch.cat([maps, maps.new_zeros(1, missing, *maps.shape[2:])], 1)
        return functional.relu(maps + branch)


class DlibResNet(nn.Module):
    """An aligned face of 150 x 150 in, and 128 numbers out."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        archive = _Archive(file.read_bytes())
        layers = [archive.convolution(3, depth := 32, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2)]
        for filters, stride in _BLOCKS:
            layers.append(_Block(archive, depth, filters, stride))
            depth = filters
        self.features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        weight = archive.tensor_of(b"fc_2", skipped=2).reshape(depth, -1).T
        self.head = nn.Linear(depth, len(weight), bias=False)
        self.head.load_state_dict({"weight": weight})

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        vector: torch.Tensor = self.head(self.features(pixels))
        return vector
