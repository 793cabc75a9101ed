"""From the labels that a user wrote to a classifier's class numbers."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cookbook.core.bundle import LABELS, AnyBundle
from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.text import read_text
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.library.sampling import shuffled_photos
from cookbook.runtimes.parts import Part


def class_names(bundle: AnyBundle) -> list[str]:
    return read_text(bundle.folder / LABELS, 64).splitlines() if LABELS in bundle.digests else []


def _by_name(classes: Sequence[str]) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {}
    for at, line in enumerate(classes):
        for name in (line, *line.split(",")):
            found.setdefault(_plain(name), set()).add(at)
    return found


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def labelled_by_folders(folder: Path, classes: Sequence[str]) -> CaptionedPhotos | None:
    """Labels from a folder for each class, if every photo lies in one."""
    if not classes or any(folder.glob("*.npz")):
        return None
    photos, names = [photo.resolve() for photo in shuffled_photos(folder, 0)], _by_name(classes)
    labels = [photo.parent.name for photo in photos]
    if any(photo.parent == folder.resolve() for photo in photos):
        return None
    if not all(_plain(label) in names for label in labels):
        return None
    return CaptionedPhotos(photos, labels, list(range(len(photos))))


def class_numbers(
    known: CaptionedPhotos, classes: list[str], part: Part
) -> dict[Path, frozenset[int]]:
    count = next(iter(part.expected[0].values())).size
    names = {str(at): {at} for at in range(count)} | _by_name(classes)
    labels: dict[Path, frozenset[int]] = {}
    for label, at in zip(known.captions, known.answers, strict=True):
        photo = known.photos[at]
        if _plain(label) not in names:
            raise InputError(
                f"The label '{label}' of {photo} is no class of this model."
                f"{did_you_mean(label, names)} Use a name from the bundle's {LABELS}, "
                f"or a number from 0 to {count - 1}."
            )
        labels[photo] = labels.get(photo, frozenset()) | names[_plain(label)]
    return labels
