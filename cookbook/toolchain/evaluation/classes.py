"""Which of a classifier's classes a label, or a folder's name, means."""

import unicodedata
from functools import lru_cache
from pathlib import Path

from cookbook.bundle.bundle import LABELS, Bundle
from cookbook.core.display import abridged
from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.progress import warn
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.inputs.folders import class_folders, shuffled_photos


def class_count(bundle: Bundle) -> int:
    return int(next(iter(bundle.part().expected[0].values())).size)


def class_numbers(label: object, bundle: Bundle, origin: object) -> frozenset[int]:
    """Return a set, because two classes may share a name."""
    count = class_count(bundle)
    names, text = by_name(tuple(bundle.labels)), plain(str(label))
    if isinstance(label, str) and text in names:  # a class may be called "7", and not be number 7
        return frozenset(names[text])
    if text.isdecimal() and int(text) < count:
        return frozenset([int(text)])
    raise InputError(
        f"The label '{label}' of {origin} is no class of this model.",
        f"{did_you_mean(text, names)} Use a name from the bundle's {LABELS}, or a number from 0 "
        f"to {count - 1}.",
    )


@lru_cache(maxsize=1)
def by_name(classes: tuple[str, ...]) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {}
    for at, line in enumerate(classes):
        for name in (line, *line.split(",")):
            found.setdefault(plain(name), set()).add(at)
    return found


def plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def labelled_by_folders(folder: Path, bundle: Bundle, *, insist: bool) -> CaptionedPhotos | None:
    """Return labels from the folders' names, if the photos lie in a folder for each class.

    A bundle without names takes as many folders as it has classes, in sorted order. Folders that
    look like classes and do not match are refused if `insist`, and otherwise warned of.
    """
    if not bundle.is_classifier or any(folder.glob("*.npz")):
        return None
    photos = sorted(photo.absolute() for photo in shuffled_photos(folder, 0))
    places = [photo.relative_to(folder.absolute()).parts[:-1] for photo in photos]
    if not photos or not all(places):
        return None
    names, count, tops = by_name(tuple(bundle.labels)), class_count(bundle), class_folders(folder)

    def match(parts: tuple[str, ...]) -> str | None:
        return next((part for part in (parts[-1], parts[0]) if plain(part) in names), None)

    labels = list(map(match, places))
    if (
        not names
        and all(top.isdecimal() and int(top) < count for top in tops)
        and len(tops) != count
    ):
        labels = [parts[0] for parts in places]
    elif not names and len(tops) == count:
        warn(f"The bundle has no class names, so {abridged(tops)} count in this order, from 0.")
        labels = [str(tops.index(parts[0])) for parts in places]
    if all(labels):
        resolved = [photo.resolve() for photo in photos]
        return CaptionedPhotos(resolved, list(map(str, labels)), list(range(len(photos))))
    strangers = sorted({parts[0] for parts, label in zip(places, labels, strict=True) if not label})
    cause = f"The folders {abridged(strangers)} of {folder} are no classes of this model."
    if insist and len(tops) > 1 and (not names or any(labels) or len(tops) == count):
        raise InputError(
            cause,
            f"Name each as in the bundle's {LABELS}, export it with --labels, or list the photos "
            "in a CSV of file,label. If they are no classes, give --metric agreement.",
        )
    warn(f"{cause} They are not used as labels.")
    return None
