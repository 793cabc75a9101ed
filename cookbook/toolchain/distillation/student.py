"""The tower that learns: frozen weights with a low-rank adapter on each linear layer."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cookbook.toolchain.models.correction import Update
from cookbook.toolchain.models.merging import MergingTower

_RANK = 16
_MOMENTUM = 0.9
_DOWN_PACE = 4  # of `down`'s rows, which start at length 1


class Adapter(torch.nn.Module):
    """A LoRA in the units of its layer's own activations, so that one rate suits every layer."""

    def __init__(self, layer: torch.nn.Linear, inputs: Tensor, outputs: Tensor) -> None:
        super().__init__()
        self.layer = layer
        # Medians and absolute values, because a few tokens are a hundred times the others.
        self.centre = inputs.mean(0)
        spread = (inputs - self.centre).abs().mean(0)
        spread += spread.median() / 2 + 1e-6
        self.spread = spread * ((inputs - self.centre) / spread).square().mean(1).median().sqrt()
        reach = (outputs - outputs.mean(0)).abs().median(0).values
        self.reach = 0.75 * (reach + reach.median())
        self.down = torch.nn.Parameter(torch.randn(_RANK, layer.in_features) / len(spread) ** 0.5)
        self.up = torch.nn.Parameter(torch.zeros(layer.out_features, _RANK))
        self.bias = torch.nn.Parameter(torch.zeros(layer.out_features))

    def update(self) -> Update:
        up, bias = self.up * self.reach[:, None], self.bias * self.reach
        return Update(self.down / self.spread, up, self.centre, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        down, up, centre, bias = self.update()
        low = functional.linear(inputs, down, -down @ centre)
        result: Tensor = self.layer(inputs) + functional.linear(low, up, bias)
        return result


@torch.no_grad()
def add_adapters(
    student: MergingTower, first: int, samples: Iterable[Tensor]
) -> dict[str, Adapter]:
    """Wrap the linear layers from the block `first` on. `samples` show their usual activations."""
    tower = student.tower.requires_grad_(False)
    blocks = (f"encoder.layers.{at}." for at in range(first, len(tower.encoder.layers)))
    prefixes = (*blocks, "head.mlp.")
    layers = {
        name: layer
        for name, layer in tower.named_modules()
        if isinstance(layer, torch.nn.Linear) and name.startswith(prefixes)
    }
    seen: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def note(name: str, _: object, inputs: tuple[Tensor], outputs: Tensor) -> None:
        seen[name].append((inputs[0].flatten(0, -2), outputs.flatten(0, -2)))

    hooks = [layer.register_forward_hook(partial(note, name)) for name, layer in layers.items()]
    for pixels in samples:
        student(pixels[None])
    for hook in hooks:
        hook.remove()
    adapters = {}
    for name, layer in layers.items():
        inputs, outputs = (torch.cat(side) for side in zip(*seen.pop(name), strict=True))
        adapters[name] = Adapter(layer, inputs, outputs)
        tower.set_submodule(name, adapters[name])
    return adapters


class Muon:
    """Muon for the factors and Adam for the biases. A step moves every rank of a factor alike."""

    def __init__(self, adapters: Iterable[Adapter]) -> None:
        self._adapters = list(adapters)
        self._adam = torch.optim.Adam([each.bias for each in self._adapters], betas=(0.9, 0.98))
        self._momenta = [
            (torch.zeros_like(each.down), torch.zeros_like(each.up.T)) for each in self._adapters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for adapter, (of_down, of_up) in zip(self._adapters, self._momenta, strict=True):
            down, up = adapter.down, adapter.up
            assert down.grad is not None and up.grad is not None
            down.sub_(rate * _DOWN_PACE * _orthogonal(down.grad, of_down))
            up.sub_(rate * (len(up) / _RANK) ** 0.5 * _orthogonal(up.grad.T, of_up).T)
            adapter.zero_grad()

    def state(self) -> dict[str, object]:
        learned = [(each.down.data, each.up.data, each.bias.data) for each in self._adapters]
        return {"learned": learned, "momenta": self._momenta, "adam": self._adam.state_dict()}

    def restore(self, state: dict[str, object]) -> None:
        learned: list[tuple[Tensor, ...]] = state["learned"]  # type: ignore[assignment]
        for adapter, values in zip(self._adapters, learned, strict=True):
            adapter.down.data, adapter.up.data, adapter.bias.data = values
        self._momenta = state["momenta"]  # type: ignore[assignment]
        self._adam.load_state_dict(state["adam"])  # type: ignore[arg-type]


def _orthogonal(gradient: Tensor, momentum: Tensor) -> Tensor:
    """Return Nesterov's step with its singular values set to 1. So few rows allow it exactly."""
    rows = gradient + _MOMENTUM * momentum.mul_(_MOMENTUM).add_(gradient)
    values, axes = torch.linalg.eigh(rows @ rows.T)
    lengths = (values.clamp(min=0) + 1e-4 * values[-1] + 1e-30).sqrt()
    step: Tensor = axes @ (axes.T @ rows / lengths[:, None])
    return step


class Answers(NamedTuple):
    """What a tower gives for a batch."""

    vectors: Tensor
    tokens: list[Tensor]  # after each watched block
    members: list[Tensor]  # there, each token's share of each patch
    attention: Tensor  # that the pooling head pays to each last token


def answers(tower: MergingTower, pixels: Tensor) -> Answers:
    depth = len(tower.merges)
    watched = {-(-depth // 2), -(-3 * depth // 4), depth}

    def of_one(photo: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor], Tensor]:
        members, tokens, shares = torch.eye(tower.tower.embeddings.position_ids.numel()), [], []
        for number, stage in enumerate(tower.stages(photo[None]), 1):
            members = members if stage.groups is None else stage.groups @ members
            if number in watched:
                tokens.append(functional.layer_norm(stage.tokens[0], stage.tokens.shape[-1:]))
                shares.append(members)
        vector, attention = tower.pooled(stage)
        return vector[0], tokens, shares, attention[0].mean(0)

    return Answers(*torch.vmap(of_one)(pixels))


def loss_of(found: Answers, vectors: Tensor, tokens: Tensor, attention: Tensor) -> Tensor:
    """Return the cosine loss of the vectors, plus that of each token to the teacher's patches."""
    inner = []
    pooling = _pooling(found.members[0].shape[-1], attention.shape[-1])
    importance = (attention + 1 / attention.shape[-1])[..., None]
    for own, members, target in zip(found.tokens, found.members, tokens.unbind(1), strict=True):
        members, spread = members @ pooling, target.std((0, 1))
        spread += spread.median()
        cosines = functional.cosine_similarity(own / spread, members @ target / spread, dim=-1)
        weights = functional.normalize((members @ importance)[..., 0], p=1, dim=1)
        inner.append(((1 - cosines) * weights).sum(1).mean())
    return (1 - (found.vectors * vectors).sum(1)).mean() + torch.stack(inner).mean()


def _pooling(patches: int, teachers: int) -> Tensor:
    """Return how much of each of the teacher's patches lies in each of the student's."""
    side, full = round(patches**0.5), round(teachers**0.5)
    along = torch.eye(full).repeat_interleave(side, 0).view(side, full, full).mean(1)
    return torch.kron(along, along)
