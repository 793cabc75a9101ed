"""TFLite, through litert-torch."""

from collections.abc import Sequence
from pathlib import Path

import torch

from cookbook.core.quiet import quietly


def export_tflite(
    module: torch.nn.Module, examples: Sequence[torch.Tensor], path: Path, log: Path
) -> None:
    with quietly(log):
        import litert_torch

        litert_torch.config.show_progress = False  # in Jupyter it would draw past the log
        litert_torch.convert(module, tuple(examples)).export(str(path))
