"""What to do when no way leads to a runtime: change the model, or take another runtime."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from cookbook.backends import export_targets
from cookbook.core.errors import CheckError, InputError
from cookbook.core.processes import quietly
from cookbook.core.progress import announce
from cookbook.toolchain.checked import ExportError

# By the operator that a failure names.
_CHANGES = {
    "arg_?(max|min)|topk|sort": "End the model before that step, and take it in the app.",
    "pool": "Pad the input with F.pad, and pool without ceil_mode or padding.",
    "resize|interp|upsample": "Interpolate with the mode 'bilinear' or 'nearest'.",
    "permute|transpose|5-rank|reshape": "Fold two axes into one, so that no tensor has over four.",
    "conv3d": "Write it as a sum of 2-D convolutions, as the chapter on video does.",
    "lstm|gru|rnn": "Export one step with its state as inputs and outputs, and loop in the app.",
    "guard|data-dependent|nonzero|nms": "End the model before the step of no fixed size.",
}
_ANY_CHANGE = "Write that step with other operators, or end the model before it."


def with_advice(
    failure: ExportError, failed: str, export: Callable[[str, Path], object]
) -> ExportError:
    """Add what to change, and the other targets that take the model. `export` tries one."""
    changes = (fix for names, fix in _CHANGES.items() if re.search(names, failure.reason, re.I))
    fix = failure.fix or next(changes, _ANY_CHANGE)
    announce("No way works. Trying the other runtimes, to say which take the model.")
    taking = []
    for target in (name for name in export_targets() if name != failed):
        with tempfile.TemporaryDirectory() as scratch, quietly():
            try:
                export(target, Path(scratch, "bundle"))
            except (CheckError, InputError):  # also one that is not installed
                continue
        taking.append(target)
    others = f"It exports to {', '.join(taking)}." if taking else "No other runtime here takes it."
    assert failure.log
    return ExportError(
        export_targets()[failed], CheckError(failure.reason, f"{fix} {others}"), failure.log
    )
