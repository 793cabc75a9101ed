"""A bundle's recall beside that of transformers in float32, on photos that tuned nothing."""

from cookbook.bench.harness import Request, Row, compare
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.errors import InputError
from cookbook.core.processes import usable_cores
from cookbook.core.timing import time_in_turns
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.toolchain.demo import captioned_photos
from cookbook.toolchain.evaluation.recall import evaluate_bundle
from cookbook.toolchain.models.reference import Reference
from cookbook.toolchain.towers import Towers

_TIMED_PHOTOS = 8


def run(request: Request) -> list[Row]:
    """Measure recall, and the time from a photo's file to its vector on all cores."""
    bundle, captioned = request.bundle, request.captioned
    data = captioned or captioned_photos("", 2 if request.small else 1000)
    data = _without_first(data, request.skip)
    result = evaluate_bundle(bundle, data, reference=True)
    timed, snapshot = data.photos[:_TIMED_PHOTOS], bundle.search_snapshot
    embedders = {
        "ours": load_image_encoder(bundle, callers=usable_cores()).embed_photos,
        "peer": Reference(Towers(snapshot).checkpoint, snapshot.space_id).embed_photos,
    }
    timings = time_in_turns(embedders, [timed], rounds=1)
    ours, theirs = ([ms / len(timed) for ms in timings[side]] for side in embedders)
    case = f"recall: {result.captions:,} captions among {result.photos:,} photos"
    row = compare(case, "transformers, float32", ours, theirs)
    for depth in (1, 10):
        change = result.tables["recall_change"][depth]
        row |= {
            f"ours_recall_{depth}": result.tables["recall"][depth].value,
            f"peer_recall_{depth}": result.tables["reference_recall"][depth].value,
            f"change_{depth}": change.value,
            f"interval_{depth}": [change.low, change.high],
        }
    return [row]


def _without_first(data: CaptionedPhotos, count: int) -> CaptionedPhotos:
    rows = [row for row in zip(data.captions, data.answers, strict=True) if row[1] >= count]
    if not rows:
        raise InputError(f"No captioned photo is left after the first {count}.", "Lower --skip.")
    answers = [at - count for _, at in rows]
    return CaptionedPhotos(data.photos[count:], [text for text, _ in rows], answers)
