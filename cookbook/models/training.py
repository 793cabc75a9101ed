"""A brief, seeded training loop for the CPU."""

import math
from collections.abc import Callable, Sequence

import torch

from cookbook.core.progress import track

_BATCH = 16


def train(
    module: torch.nn.Module,
    inputs: Callable[[Sequence[int]], torch.Tensor],
    answers: torch.Tensor,
    *,
    epochs: int,
    rate: float,
    progress: str | None = None,
) -> None:
    """`inputs` makes a batch from row numbers, so that all of them need never be floats at once."""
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
