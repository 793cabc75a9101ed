"""Published architectures that do not load by name. Each function is a MODEL."""

from typing import Any

import torch
from torch import nn

Made = tuple[nn.Module, tuple[torch.Tensor, ...]]


class Crnn(nn.Module):
    """The text recogniser of Shi, Bai and Yao (2015): convolutions, then two LSTMs both ways."""

    def __init__(self) -> None:
        super().__init__()
        widths = (1, 64, 128, 256, 256, 512, 512)
        pools = {0: (2, 2), 1: (2, 2), 3: (2, 1), 5: (2, 1)}
        self.features = nn.Sequential()
        for at in range(6):
            self.features.extend([nn.Conv2d(widths[at], widths[at + 1], 3, padding=1), nn.ReLU()])
            if at in pools:
                self.features.append(nn.MaxPool2d(pools[at]))
        self.features.extend([nn.Conv2d(512, 512, 2), nn.ReLU()])
        self.rnn = nn.LSTM(512, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 37)

    def forward(self, line: torch.Tensor) -> Any:
        return self.head(self.rnn(self.features(line).flatten(1, 2).transpose(1, 2))[0])


class KeywordGru(nn.Module):
    """The small GRU of "Hello Edge" (Zhang and others, 2017), on 25 frames of 10 MFCCs."""

    def __init__(self) -> None:
        super().__init__()
        self.rnn, self.head = nn.GRU(10, 154, batch_first=True), nn.Linear(154, 12)

    def forward(self, frames: torch.Tensor) -> Any:
        return self.head(self.rnn(frames)[0][:, -1])


def crnn() -> Made:
    return Crnn(), (torch.randn(1, 1, 32, 100),)


def keyword_gru() -> Made:
    return KeywordGru(), (torch.randn(1, 25, 10),)


def lraspp() -> Made:
    """LR-ASPP on MobileNetV3, with a pretrained backbone and a random head."""
    import timm
    from torchvision.models.segmentation.lraspp import LRASPPHead

    class Segmenter(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            stages = {"features_only": True, "out_indices": (2, 4), "output_stride": 16}
            name = "mobilenetv3_large_100.ra_in1k"
            self.backbone = timm.create_model(name, pretrained=True, exportable=True, **stages)
            self.head = LRASPPHead(40, 960, 21, 128)

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            low, high = self.backbone(pixels)
            classes = self.head({"low": low, "high": high})
            return nn.functional.interpolate(classes, pixels.shape[2:], mode="bilinear")

    return Segmenter(), (torch.zeros(1, 3, 224, 224),)


def whisper_encoder() -> Made:
    """Whisper-tiny's encoder, cut to five seconds of log-mel frames."""
    from transformers import WhisperModel

    encoder: Any = WhisperModel.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    ).encoder
    encoder.config.max_source_positions = 250
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:250])
    return encoder, (torch.randn(1, 80, 500) / 2,)
