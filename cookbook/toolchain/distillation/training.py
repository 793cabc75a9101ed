"""The training loop. It keeps its progress and the teacher's answers, so it resumes anywhere."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor

from cookbook.bundle.snapshot import SearchSnapshot
from cookbook.core.cache import cache_path, source_digest
from cookbook.core.errors import InputError
from cookbook.core.files import atomic_file, files_digest, short_digest
from cookbook.core.progress import announce, track
from cookbook.inputs.photos import fitted, photo_tensor, to_tensor
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.toolchain.distillation.student import Muon, add_adapters, answers, loss_of
from cookbook.toolchain.distillation.views import Views
from cookbook.toolchain.models.checkpoint import Checkpoint, load_model
from cookbook.toolchain.models.correction import Update, fold_correction, write_correction
from cookbook.toolchain.models.merging import MergingTower
from cookbook.toolchain.models.siglip import fit_positions

_BATCH = 4
_SCALING_VIEWS = 12
_SAVE_SECONDS = 30
_WARM_UP_STEPS = 8
_DECAY_SHARE = 0.7
_RATE = 7e-3  # before it is scaled by the error and by the number of steps
_STRENGTHS = (1.0, 0.5)
_TARGETS = ("vectors", "tokens", "attention")


class Trainer:
    def __init__(
        self, checkpoint: Checkpoint, snapshot: SearchSnapshot, photos: Sequence[Path], seed: int
    ) -> None:
        self._checkpoint, self._snapshot, self._seed = checkpoint, snapshot, seed
        self._full, self._views = snapshot.in_float32().preprocessing, Views(photos, seed)
        tower = load_model(checkpoint).vision_model
        self._teacher = MergingTower(tower, [0] * len(tower.encoder.layers))
        picture = self._full.hashed(without=("decode",))  # a view is decoded one way
        made_by = source_digest("toolchain/distillation/views.py")
        key = [snapshot.space_id, picture, files_digest(photos), seed, made_by]
        self.targets = cache_path("targets", key)

    def student(self, correction: Path | None = None) -> MergingTower:
        tower = load_model(self._checkpoint).vision_model
        fit_positions(tower.embeddings, self._snapshot.preprocessing.width, keep_registers=True)
        if correction:
            fold_correction(tower, correction)
        return MergingTower(tower, self._snapshot.image_tower.merges or self._teacher.merges)

    @torch.no_grad()
    def write_best(
        self, file: Path, updates: Mapping[str, Update], photos: Sequence[Path]
    ) -> tuple[float, float, float]:
        """Write the updates at their best strength. Return it, and the cosines before and after.

        A long run on few photos learns those photos. Part of the way back to the checkpoint, more
        of it holds for others (Wortsman and others, 2022).
        """

        def vectors(tower: MergingTower, preprocessing: Preprocessing) -> Tensor:
            return torch.cat([tower(torch.tensor(photo_tensor(p, preprocessing))) for p in photos])

        def write(by: float) -> None:
            scaled = {n: u._replace(up=by * u.up, bias=by * u.bias) for n, u in updates.items()}
            write_correction(file, scaled)

        def cosine_at(strength: float) -> float:
            write(strength)
            found = vectors(self.student(file), self._snapshot.preprocessing)
            return round(float((found * expected).sum(1).mean()), 4)

        expected = vectors(self._teacher, self._full)
        cosines = {strength: cosine_at(strength) for strength in (0, *_STRENGTHS)}
        write(best := max(_STRENGTHS, key=cosines.__getitem__))
        return best, cosines[0], cosines[best]

    @torch.enable_grad()
    def train(self, views: int, epochs: int, progress: Path) -> dict[str, Update]:
        student, random = self.student(), np.random.default_rng(self._seed)
        order = np.concatenate([random.permutation(views) for _ in range(epochs)])
        batches = [order[at : at + _BATCH].tolist() for at in range(0, len(order), _BATCH)]
        pixels, vectors, *_ = self._lesson(range(min(_SCALING_VIEWS, views)))
        with torch.no_grad(), torch.random.fork_rng():
            error = float((1 - (answers(student, pixels).vectors * vectors).sum(1)).mean())
            torch.manual_seed(self._seed)
            adapters = add_adapters(student, self._first_changed_block(), pixels)
        # A step's size does not depend on its gradient, so a tower that is nearly right takes less.
        rate = _RATE * max(error, 0) ** 0.5 * max(len(batches), 50) ** -0.2
        optimizer, merges = Muon(adapters.values()), list(student.merges)
        key = short_digest([self.targets.name, list(pixels.shape), merges, views, epochs])
        done, saved_at = _resume(progress, key, optimizer), time.monotonic()
        for step in track(range(done, len(batches)), "Distilling", len(batches) - done):
            pixels, *expected = self._lesson(batches[step])
            loss_of(answers(student, pixels), *expected).backward()
            left = (1 - step / len(batches)) / _DECAY_SHARE
            optimizer.step(rate * min((step + 1) / _WARM_UP_STEPS, left, 1))
            if time.monotonic() - saved_at >= _SAVE_SECONDS:
                with atomic_file(progress) as stream:
                    torch.save({"key": key, "done": step + 1, **optimizer.state()}, stream)
                saved_at = time.monotonic()
        with torch.no_grad():
            return {name: adapter.update() for name, adapter in adapters.items()}

    def _first_changed_block(self) -> int:
        if self._snapshot.preprocessing.width != self._full.width:
            return 0
        return next(at for at, count in enumerate(self._snapshot.image_tower.merges or ()) if count)

    def _lesson(self, numbers: Sequence[int]) -> list[Tensor]:
        """Return the student's pixels, and the teacher's answers for the clean pictures."""
        views = [self._views.make(number) for number in numbers]
        found = {number: self._stored(number) for number in numbers}
        if new := {n: clean for n, (clean, _) in zip(numbers, views, strict=True) if not found[n]}:
            found |= self._ask_teacher(new)
        # Only the smallest decode meets thumbnails. Trained on them, any other tower would learn
        # to undo a small JPEG's blocks, and leave the teacher's answer for a photo that has those.
        picture = self._snapshot.preprocessing
        seen = (poor if picture.decode == "smallest" else clean for clean, poor in views)
        pixels = torch.cat([_pixels(view, picture) for view in seen])
        return [
            pixels,
            *(torch.stack([found[n][key] for n in numbers]).float() for key in _TARGETS),
        ]

    def _stored(self, number: int) -> dict[str, Tensor]:
        with suppress(OSError, SafetensorError):
            return safetensors.torch.load((self.targets / f"{number}.safetensors").read_bytes())
        return {}

    @torch.no_grad()
    def _ask_teacher(self, views: dict[int, Image.Image]) -> dict[int, dict[str, Tensor]]:
        found = answers(self._teacher, torch.cat([_pixels(v, self._full) for v in views.values()]))
        parts, targets = (found.vectors, torch.stack(found.tokens, 1).half(), found.attention), {}
        for at, number in enumerate(views):
            targets[number] = {k: part[at].clone() for k, part in zip(_TARGETS, parts, strict=True)}
            with atomic_file(self.targets / f"{number}.safetensors") as stream:
                stream.write(safetensors.torch.save(targets[number]))
        return targets


def _pixels(view: Image.Image, preprocessing: Preprocessing) -> Tensor:
    return torch.from_numpy(to_tensor(np.asarray(fitted(view, preprocessing)), preprocessing))


def _resume(progress: Path, key: str, optimizer: Muon) -> int:
    """Restore an unfinished run, and return the number of steps that it had made."""
    if not progress.exists():
        return 0
    fix = f"Repeat that run's command to resume it, or delete {progress} to start again."
    try:
        state = torch.load(progress, weights_only=True)
    except (RuntimeError, UnpicklingError, EOFError) as error:
        raise InputError(f"{progress} is damaged.", "Delete it to start again.") from error
    if state.get("key") != key:
        raise InputError(f"{progress.parent} holds a run with other photos or settings.", fix)
    optimizer.restore(state)
    announce(f"Resuming after step {state['done']:,}")
    return int(state["done"])
