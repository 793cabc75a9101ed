"""The demo photos and their captions, and samples drawn from them or from a user's folder."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.cache import cached_folder, package_file, package_versions, shipped
from cookbook.core.errors import InputError
from cookbook.core.files import files_digest, short_digest
from cookbook.inputs.captions import CaptionedPhotos, read_captions
from cookbook.inputs.folders import decodable_photos, require_photos
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.inputs.table import read_table

CALIBRATION_ROWS = 32
_PACKAGE = "ai-benchmark"  # never imported: that would need TensorFlow
_SETS = ("classification", "enhancement", "segmentation")


def demo_folder() -> Path:
    """Return a folder of the demo photos alone; their package keeps masks among them."""
    data = package_file(_PACKAGE, "ai_benchmark/data", "host", "Reading the demo photos")

    def copy_photos(folder: Path) -> None:
        for name in _SETS:
            for photo in (data / name).glob("*.jpg"):
                if photo.stem.isdigit():
                    shutil.copyfile(photo, folder / f"{name}-{photo.name}")

    return cached_folder("demo-photos", package_versions([_PACKAGE]), copy_photos)


def demo_captions(*, held_out: bool = False, chinese: bool = False) -> CaptionedPhotos:
    """Return one model-labelled caption a photo, in a fixed shuffled order.

    The last rows are for calibration, and `held_out` leaves them out.
    """
    name = "demo_captions_zh.csv" if chinese else "demo_captions.csv"
    demo = read_captions(shipped("data") / name, demo_folder())
    rows = slice(-CALIBRATION_ROWS if held_out else None)
    return CaptionedPhotos(demo.photos[rows], demo.captions[rows], demo.answers[rows])


def demo_labels() -> dict[Path, str]:
    """Return photos that show one ImageNet class, each with a model-labelled name of it."""
    rows, folder = read_table(shipped("data") / "demo_labels.csv", ("file", "label")), demo_folder()
    return {folder / row.cells[0]: row.cells[1] for row in rows}


def photo_folder(photos: str, demo_photos: int | None = None) -> Path:
    """Resolve a notebook's `photos` parameter. Empty means the demo's, or the first few."""
    if photos:
        folder = Path(photos).expanduser()
        require_photos(folder)
        return folder
    demo = demo_folder()
    everything = sorted(demo.glob("*.jpg"))
    if demo_photos is None or demo_photos >= len(everything):
        return demo
    if demo_photos < 1:
        raise InputError(f"demo_photos must be 1 or more, not {demo_photos}.")
    names = [photo.name for photo in (*demo_captions().photos, *everything)]
    chosen = list(dict.fromkeys(names))[:demo_photos]  # the captioned ones first

    def copy_chosen(folder: Path) -> None:
        for name in chosen:
            shutil.copyfile(demo / name, folder / name)

    return cached_folder("demo-photos", chosen, copy_chosen)


def captioned_photos(captions: str, demo_photos: int, also: Iterable[str] = ()) -> CaptionedPhotos:
    """Resolve a notebook's `captions` parameter. Empty means demo photos, not all captioned."""
    if captions:
        return read_captions(Path(captions).expanduser())
    demo = demo_captions(held_out=True)
    names = [photo.name for photo in photo_folder("", demo_photos).glob("*.jpg")]
    photos = [demo.photos[0].with_name(name) for name in sorted({*names, *also})]
    asked = [pair for pair in zip(demo.photos, demo.captions, strict=True) if pair[0] in photos]
    return CaptionedPhotos(photos, [c for _, c in asked], [photos.index(p) for p, _ in asked])


@dataclass(frozen=True)
class Sample:
    photos: list[Path]
    captions: list[str]

    def digests(self) -> dict[str, str]:
        return {"photos": files_digest(self.photos), "captions": short_digest(self.captions)}


def check_sample(size: int, preprocessing: Preprocessing, photos: str = "") -> Sample:
    """Return inputs to report on: the first demo captions, with their photos or a folder's."""
    demo = demo_captions(held_out=True)
    if size < 1:
        raise InputError(f"A sample needs at least one photo, not {size}.")
    chosen = decodable_photos(photo_folder(photos), size, preprocessing) if photos else demo.photos
    return Sample(chosen[:size], demo.captions[:size])


def calibration_sample(size: int, *, chinese: bool = False) -> Sample:
    """Return inputs to tune on: the last demo photos and captions, apart from those reported on.

    With `chinese`, every second caption is in Chinese.
    """
    demo = demo_captions()
    if size > CALIBRATION_ROWS:
        raise InputError(f"calibration_size may be {CALIBRATION_ROWS} at most, not {size}.")
    captions = demo.captions[-size:]
    captions[1::2] = demo_captions(chinese=chinese).captions[-size:][1::2]
    return Sample(demo.photos[-size:], captions)
