"""Small networks, each a `file.py:function` model. Several are traps for one converter."""

import torch
from torch import nn


def _settled(module, *examples):
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.5, 1.5)
    return module, examples


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.early = nn.Conv2d(8, 8, 3, padding=1)
        self.middle = nn.Conv2d(8, 8, 3, padding=1)
        self.shortcut = nn.Conv2d(8, 8, 1)
        self.late = nn.Conv2d(8, 16, 3, stride=2)
        self.head = nn.Linear(16, 5)

    def forward(self, pixels):
        x = self.early(self.stem(pixels)).relu()
        x = (self.middle(x).relu() + self.shortcut(x)).relu()
        return self.head(self.late(x).relu().mean((2, 3)))


def residual():
    return _settled(Residual(), torch.randn(1, 3, 24, 24))


def damaged():
    module, examples = residual()
    module.middle.weight.data[3, 2, 1, 1] += 2
    return module, examples


class Many(nn.Module):
    """Several inputs, of which one is integer, and outputs with 1, 3 and 5 channels."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(1, channels, 3) for channels in (1, 3, 5))
        self.table = nn.Embedding(20, 6)
        self.mix = nn.Linear(6, 4)

    def forward(self, picture, tokens, gains):
        maps = [conv(picture) for conv in self.convs]
        return {"maps": maps, "text": self.mix(self.table(tokens)), "gains": gains * 2}


def many():
    return Many(), (torch.randn(1, 1, 7, 9), torch.randint(20, (1, 5)), torch.randn(2, 3))


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class TwoSensors(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 16), nn.Linear(4, 16)
        self.head = nn.Sequential(nn.Hardswish(), nn.Linear(16, 8))

    def forward(self, left, right):
        return self.head(self.first(left) + self.second(right))


def two_sensors():
    return TwoSensors(), (torch.randn(1, 6), torch.randn(1, 4))


def sequential():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), (torch.randn(1, 3, 8, 8),)


def conv3d():
    return nn.Conv3d(3, 4, 3), (torch.randn(1, 3, 5, 7, 7),)


def depthwise_conv3d():
    return nn.Conv3d(4, 4, 3, groups=4), (torch.randn(1, 4, 5, 7, 7),)


def permute_5d():
    return Function(lambda x: x.permute(0, 2, 3, 4, 1).softmax(-1)), (torch.randn(1, 4, 4, 4, 4),)


def temporal_shift():
    def shift(x, conv):
        frames = x.view(1, 4, 8, 6, 6)
        moved = torch.zeros_like(frames)
        moved[:, :-1, :2], moved[:, 1:, 2:4] = frames[:, 1:, :2], frames[:, :-1, 2:4]
        moved[:, :, 4:] = frames[:, :, 4:]
        return conv(moved.view(4, 8, 6, 6))

    return Function(shift, nn.Conv2d(8, 4, 1)), (torch.randn(4, 8, 6, 6),)


def cumprod():
    return Function(lambda x: torch.cumprod(x, 1)), (torch.randn(1, 4),)


def is_nan():
    return Function(lambda x: torch.where(x.isnan(), 0, x)), (torch.randn(1, 4),)


def branching():
    return Function(lambda x: x * 2 if x.sum() > 0 else -x), (torch.ones(1, 4),)


def decomposed():
    def block(x, first, second):
        x = first(x)
        centred = x - x.mean(-1, keepdim=True)
        x = centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5)
        x = second(x * 0.5 * (1 + torch.erf(x / 2**0.5)))
        return x.view(1, 2, 3, 2, 4).permute(0, 1, 3, 2, 4).reshape(1, 6, 8)

    return Function(block, nn.Linear(8, 8), nn.Linear(8, 8)), (torch.randn(1, 6, 8),)


def standard_block():
    layers = nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 8)
    return nn.Sequential(*layers), (torch.randn(1, 6, 8),)


def negative_variance():
    module, examples = residual()
    module.stem[1].running_var[2] = -1e-3
    return module, examples


def noisy():
    return Function(lambda x: x + torch.rand_like(x)), (torch.ones(1, 4),)


def float64():
    return nn.Identity(), (torch.ones(1, 4, dtype=torch.float64),)


def no_examples():
    return nn.Identity()


def broken():
    raise KeyError("weights")


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.boxes, self.classes = nn.Conv2d(16, 5, 1), nn.Linear(16, 7)

    def forward(self, x):
        return self.classes(x.mean((2, 3))), self.boxes(x)


class Planted(nn.Module):
    """`loud` makes one channel huge and `victim` undoes it: nothing in float, ruin in int8."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.loud = nn.Conv2d(16, 16, 1, bias=False)
        self.victim = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        self.head = Head()
        self.loud.weight.data[0] *= 1000
        self.victim.weight.data[:, 0] /= 1000
        for layer in (self.stem, self.depthwise, *self.head.children()):
            layer.bias.data /= 20

    def forward(self, pixels):
        x = torch.max_pool2d(self.stem(pixels).relu(), 3, 2, 1)
        x = self.victim(self.loud((self.depthwise(x) + x).relu())).relu()
        return self.head(x)


def planted():
    return Planted(), (torch.randn(1, 3, 16, 16),)


class Uneven(nn.Module):
    """A MobileNetV3 in small, whose channels differ a hundredfold, as a trained one's do."""

    def __init__(self):
        super().__init__()
        self.stem, self.depthwise = (
            nn.Conv2d(3, 16, 3, padding=1),
            nn.Conv2d(16, 16, 3, 1, 1, groups=16),
        )
        self.project, self.expand = nn.Conv2d(16, 16, 1, bias=False), nn.Conv2d(16, 32, 3, 2, 1)
        self.squeeze, self.excite = nn.Conv2d(32, 8, 1), nn.Conv2d(8, 32, 1)
        self.last, self.even, self.head = (
            nn.Conv2d(32, 24, 1),
            nn.Conv2d(24, 24, 1),
            nn.Conv2d(24, 10, 1),
        )
        for layer in (self.stem, self.depthwise, self.project, self.expand, self.last, self.even):
            nn.init.kaiming_normal_(layer.weight)
        self.stem.weight.data[::4] *= 100
        self.depthwise.weight.data[::4] /= 100
        self.expand.weight.data[:, ::4] /= 100
        self.expand.weight.data[::8] *= 100
        self.squeeze.weight.data[:, ::8] /= 100
        self.last.weight.data[:, ::8] /= 100
        self.excite.weight.data[1], self.excite.bias.data[1] = 1e-10, 3.1  # dead, and wide open

    def forward(self, pixels):
        x = nn.functional.hardswish(self.stem(pixels))
        x = nn.functional.silu(self.expand(self.project(self.depthwise(x).relu()) + x))
        pooled = x.mean((2, 3), keepdim=True)
        x = x * nn.functional.hardsigmoid(self.excite(self.squeeze(pooled).relu()))
        return self.head(nn.functional.hardswish(self.even(self.last(x).relu())))


def uneven():
    return Uneven(), (torch.randn(1, 3, 16, 16),)


def awkward_cnn():
    """A batch of two, with groups, shuffled channels, a concatenation and a map as an output."""

    def forward(x, stem, grouped, side, last):
        x = nn.functional.hardswish(stem(x))
        shuffled = grouped(x).relu().reshape(2, 2, 4, 8, 8).transpose(1, 2).reshape(2, 8, 8, 8)
        return last(torch.cat([shuffled, nn.functional.relu6(side(x))], 1)), x

    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 1, 1, groups=2), nn.Conv2d(8, 4, 1)]
    layers[1].weight.data[0] *= 5
    return Function(forward, *layers, nn.Conv2d(12, 4, 1)), (torch.randn(2, 3, 16, 16),)


def all_ones():
    """The largest sums that int8 can make, in a kernel of the size that Winograd takes."""
    conv, linear = nn.Conv2d(64, 32, 3, padding=1, bias=False), nn.Linear(64, 8, bias=False)
    for layer in (conv, linear):
        nn.init.ones_(layer.weight)
    return Function(lambda x, a, b: (a(x), b(x.amax((2, 3)))), conv, linear), (
        torch.rand(1, 64, 16, 16),
    )


def all_ones_by_pixel():
    """The same for the convolutions that keep more than 7 bits after a repair."""
    layers = nn.Conv2d(64, 32, 1, bias=False), nn.Conv2d(64, 64, 3, groups=64, bias=False)
    for layer in layers:
        nn.init.ones_(layer.weight)
    return Function(lambda x, a, b: (a(x), b(x)), *layers), (torch.rand(1, 64, 16, 16),)


def gru():
    return Function(lambda x, rnn: rnn(x)[0], nn.GRU(6, 8, batch_first=True)), (
        torch.randn(1, 9, 6),
    )
