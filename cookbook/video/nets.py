"""Networks that classify a window of frames, from its pixels or from each frame's features."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from cookbook.core.errors import InputError
from cookbook.core.progress import track
from cookbook.inputs.preprocessing import Packing

_NARROW, _HIDDEN = 64, 128
_WIDTHS = (16, 32, 64, 128)
_BATCH = 16


def inflated(weight: Tensor, frames: int, packing: Packing) -> Tensor:
    """Inflate a kernel to `frames` times the channels, so a still clip acts as its picture."""
    if packing == "frame-major":
        return weight.repeat(1, frames, 1, 1) / frames
    return weight.repeat_interleave(frames, dim=1) / frames


class Sliced(nn.Module):
    """A pretrained picture network, with a window's frames as its channels."""

    def __init__(
        self, backbone: nn.Module, width: int, frames: int, packing: Packing, classes: int
    ) -> None:
        super().__init__()
        self.backbone, self.classifier = copy.deepcopy(backbone), nn.Linear(width, classes)
        first = next((m for m in self.backbone.modules() if isinstance(m, nn.Conv2d)), None)
        if first is None or first.in_channels != 3 or first.groups != 1:
            raise InputError("Slicing needs a backbone that starts with a convolution over RGB.")
        first.weight = nn.Parameter(inflated(first.weight.detach(), frames, packing))
        first.in_channels *= frames
        self.requires_grad_(True)

    def forward(self, window: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.backbone(window)[0].flatten(1))
        return logits


class Conv3dNet(nn.Module):
    """Small, because it starts from random weights. It takes `(1, 3, time, height, width)`."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv3d(before, after, 3, (2 if at else 1, 2, 2), 1, bias=False)
            for at, (before, after) in enumerate(zip((3, *_WIDTHS[:-1]), _WIDTHS, strict=True))
        )
        self.norms = nn.ModuleList(nn.BatchNorm3d(width) for width in _WIDTHS)
        self.classifier = nn.Linear(_WIDTHS[-1], classes)

    def forward(self, window: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            window = norm(convolution(window)).relu()
        logits: Tensor = self.classifier(window.flatten(2).mean(2))
        return logits


def conv3d_in_2d(convolution: nn.Conv3d, frames: list[Tensor]) -> list[Tensor]:
    """Rewrite a Conv3d as a sum of 2-D convolutions, one for each time step of its kernel."""
    if isinstance(convolution.padding, str) or convolution.padding_mode != "zeros":
        raise InputError("The rewrite needs padding by a number of zeros.", "Give it as numbers.")
    stride, padding, dilation = convolution.stride, convolution.padding, convolution.dilation
    blank = [torch.zeros_like(frames[0])] * padding[0]
    padded, taps = [*blank, *frames, *blank], convolution.kernel_size[0]
    in_space = (stride[1:], padding[1:], dilation[1:], convolution.groups)
    outputs = []
    for start in range(0, len(padded) - dilation[0] * (taps - 1), stride[0]):
        seen = [(tap, padded[start + tap * dilation[0]]) for tap in range(taps)]
        real = [(tap, frame) for tap, frame in seen if not blank or frame is not blank[0]]
        first, *rest = (
            nn.functional.conv2d(
                frame, convolution.weight[:, :, tap], None if at else convolution.bias, *in_space
            )
            for at, (tap, frame) in enumerate(real or seen[:1])
        )
        outputs.append(sum(rest, first))
    return outputs


class Conv3dIn2d(nn.Module):
    """A trained `Conv3dNet` in four dimensions. It takes frames packed frame-major."""

    def __init__(self, net: Conv3dNet) -> None:
        super().__init__()
        pairs = zip(net.eval().convolutions, net.norms, strict=True)
        self.convolutions = nn.ModuleList(
            nn.utils.fuse_conv_bn_eval(*pair)  # type: ignore[type-var, arg-type]
            for pair in pairs
        )
        self.classifier = net.classifier

    def forward(self, window: Tensor) -> Tensor:
        frames = list(window.split(3, dim=1))
        for convolution in self.convolutions:
            assert isinstance(convolution, nn.Conv3d)
            frames = [frame.relu() for frame in conv3d_in_2d(convolution, frames)]
        logits: Tensor = self.classifier(torch.cat(frames, dim=2).flatten(2).mean(2))
        return logits


class _OnFeatures(nn.Module):
    """It takes `(batch, time, width)`, and scales that by the statistics of `examples`."""

    centre: Tensor
    spread: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", examples.mean((0, 1)))
        spread = examples.std((0, 1))
        self.register_buffer("spread", spread + spread.mean() + 1e-6)
        self.dropout = nn.Dropout(0.5)

    def scaled(self, window: Tensor) -> Tensor:
        return (window - self.centre) / self.spread


class Fusion(_OnFeatures):
    """The mean over the segments, or a learned weight for each segment and feature."""

    def __init__(self, examples: Tensor, classes: int, *, learned: bool) -> None:
        super().__init__(examples)
        _, segments, width = examples.shape
        self.classifier = nn.Linear(width, classes)
        self.by_segment = nn.Linear(segments * width, classes, bias=False) if learned else None

    def forward(self, window: Tensor) -> Tensor:
        scaled = self.scaled(window)
        mean = scaled.mean(1, keepdim=True)
        logits: Tensor = self.classifier(self.dropout(mean.flatten(1)))
        if self.by_segment is None:
            return logits
        ordered: Tensor = self.by_segment(self.dropout((scaled - mean).flatten(1)))
        return logits + ordered


class Recurrent(_OnFeatures):
    """A two-layer LSTM on each frame's distance from the window's mean, beside that mean."""

    def __init__(self, examples: Tensor, classes: int) -> None:
        super().__init__(examples)
        self.narrow = nn.Linear(examples.shape[2], _NARROW)  # so that a few clips are enough
        self.lstm = nn.LSTM(_NARROW, _HIDDEN, num_layers=2, batch_first=True)
        self.classifier = nn.Linear(_HIDDEN + examples.shape[2], classes)

    def forward(self, window: Tensor) -> Tensor:
        scaled = self.scaled(window)
        mean = scaled.mean(1, keepdim=True)
        last = self.lstm(self.narrow(self.dropout(scaled - mean)))[0][:, -1]
        logits: Tensor = self.classifier(torch.cat([last, self.dropout(mean.flatten(1))], dim=1))
        return logits


class UnrolledLstm(nn.Module):
    """A trained LSTM, step by step. MNN's sessions cannot run what its converter makes of one."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, steps: Tensor) -> tuple[Tensor]:
        rows = steps.flatten(0, 1)  # the batch is one
        for layer in range(self.lstm.num_layers):
            weight_in, weight_back, bias_in, bias_back = (
                getattr(self.lstm, f"{name}_l{layer}")
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            hidden: list[Tensor] = []
            cell = torch.zeros(1, self.lstm.hidden_size)
            for gates in nn.functional.linear(rows, weight_in, bias_in + bias_back).split(1):
                fed_back = nn.functional.linear(hidden[-1], weight_back) if hidden else 0
                input_gate, forget_gate, cell_gate, output_gate = (gates + fed_back).chunk(4, dim=1)
                cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * cell_gate.tanh()
                hidden.append(output_gate.sigmoid() * cell.tanh())
            rows = torch.cat(hidden)
        return (rows[None],)


def exportable(module: nn.Module) -> nn.Module:
    if not isinstance(module, Recurrent):
        return module
    unrolled = copy.deepcopy(module)
    unrolled.add_module("lstm", UnrolledLstm(unrolled.lstm))
    return unrolled


def train(
    module: torch.nn.Module,
    inputs: Callable[[Sequence[int]], torch.Tensor],
    answers: torch.Tensor,
    *,
    epochs: int,
    rate: float,
    progress: str | None = None,
) -> None:
    """Fit a module. `inputs` makes a batch from row numbers, so that few are floats at once."""
    batches = math.ceil(len(answers) / _BATCH)
    optimiser = torch.optim.AdamW(module.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, max(epochs * batches, 10))
    order = [
        rows for _ in range(epochs) for rows in torch.randperm(len(answers)).tensor_split(batches)
    ]
    module.train()
    for rows in track(order, progress, len(order)):
        loss = torch.nn.functional.cross_entropy(module(inputs(rows.tolist())), answers[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    module.eval()
