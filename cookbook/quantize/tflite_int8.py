"""A float TFLite model as full int8: weights, activations, inputs and outputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cookbook.core.errors import CheckError
from cookbook.core.quiet import quietly
from cookbook.runtimes.runner import Arrays


def quantize_tflite(file: Path, samples: Sequence[Arrays], log: Path) -> bytes:
    """Each activation gets the whole range that it has on the samples."""
    rows = [
        {
            f"args_{at}": a.astype(np.int32) if a.dtype == np.int64 else a
            for at, a in enumerate(arrays)
        }
        for arrays in (sample.values() for sample in samples)
    ]
    with quietly(log):
        from ai_edge_quantizer import calibrator, quantizer, recipe, recipe_manager
        from ai_edge_quantizer.utils import qsv_utils

        plan, manager = recipe.static_wi8_ai8(), recipe_manager.RecipeManager()
        manager.load_quantization_recipe(plan)
        try:
            # Its default is a moving average of the samples' ranges, which clips small tensors.
            ranges = calibrator.Calibrator(str(file), qsv_update_func=qsv_utils.min_max_update)
            ranges.calibrate({"serving_default": rows}, manager)
            result = quantizer.Quantizer(str(file), plan).quantize(ranges.get_model_qsvs())
            return bytes(result.quantized_model)
        except (ValueError, RuntimeError, KeyError) as error:
            raise CheckError(f"The model cannot be made int8: {error}. The log is {log}") from error
