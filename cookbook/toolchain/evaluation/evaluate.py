"""`evaluate`: a bundle's own metric, on data with answers."""

from dataclasses import replace
from typing import Any

from cookbook.bundle.snapshot_file import check_replaceable_snapshot, save_measurement
from cookbook.core.errors import InputError, check_at_least, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.inputs.captions import read_captions
from cookbook.resolve import BundleRef, load
from cookbook.toolchain.evaluation.accuracy import Accuracy, measure_accuracy
from cookbook.toolchain.evaluation.recall import Evaluation, evaluate_bundle


@reporting_os_errors()
def evaluate(
    bundle: BundleRef,
    *,
    captions: PathLike | None = None,
    labels: PathLike | None = None,
    reference: bool = False,
    at_least: float | None = None,
    out: PathLike | None = None,
) -> Any:
    """Measure photo search's Recall@1, 5 and 10 on captions, or a classifier's top-1 on labels.

    Args:
        bundle: Anything that `load` takes.
        captions: For photo search, a CSV with the columns `file` and `caption`. Files are relative
            to it.
        labels: For a classifier, a folder with a folder for each class, or a CSV with the columns
            `file` and `label`. For a text model, a CSV with `text` and `label`.
        reference: With `captions`, also run the checkpoint in transformers in float32, and compare.
        at_least: The least Recall@1 or top-1, in percent, for which the result is `ok`.
        out: A file for the bundle's snapshot with these results.

    Returns:
        An `Evaluation` for captions, or an `Accuracy` for labels.

    Example:
        cookbook.evaluate("photo-search", captions="captions.csv").recall[1].value
    """
    check_at_least(0, at_least=at_least)
    if bool(captions) == bool(labels) or (labels and reference):
        fix = "Give --captions for photo search, with --reference or without. Or give --labels."
        raise InputError("Evaluating needs one kind of answers.", fix)
    if out:
        check_replaceable_snapshot(to_path(out))
    result: Accuracy | Evaluation
    if captions:
        data, opened = read_captions(to_path(captions)), load(bundle)
        result = replace(evaluate_bundle(opened, data, reference=reference), at_least=at_least)
        digests = data.digests() if out else {}
    else:
        result = measure_accuracy(opened := load(bundle), to_path(labels or ""), at_least)
        digests = result.data
    if out:
        save_measurement(opened.snapshot, to_path(out), results=result.results(), data=digests)
    return result
