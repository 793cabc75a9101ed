"""Photos with sentences that describe them."""

import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.errors import InputError
from cookbook.core.files import files_digest, short_digest
from cookbook.inputs.table import read_table


@dataclass(frozen=True)
class CaptionedPhotos:
    photos: list[Path]
    captions: list[str]
    answers: list[int]  # for each caption, its photo's place in `photos`

    def digests(self) -> dict[str, str]:
        """Return digests of the content alone, whatever the folder and the CSV's encoding."""
        labels = short_digest([self.captions, self.answers])
        return {"photos": files_digest(self.photos), "captions": labels}


def read_captions(
    path: Path, folder: Path | None = None, column: str = "caption"
) -> CaptionedPhotos:
    """Read `file,caption` rows. Files are relative to `folder`, by default the CSV's own."""
    folder = folder or path.parent
    places: dict[Path, int] = {}
    captions, answers = [], []
    for row in read_table(path, ("file", column)):
        (name, caption), where = row.cells, f"{path}, line {row.line}"
        if not name or not caption:
            empty = column if name else "file"
            raise InputError(f"{where}: no {empty}.", "Fill it in or delete the row.")
        if not (photo := _find(folder, name)):
            cause = f"{where}: there is no photo at {folder / name}."
            raise InputError(cause, "Write each file relative to the CSV's folder.")
        captions.append(caption)
        answers.append(places.setdefault(photo, len(places)))
    if not captions:
        raise InputError(f"{path} has no rows.", f"Add one for each {column}: file,{column}")
    return CaptionedPhotos(list(places), captions, answers)


def _find(folder: Path, name: str) -> Path | None:
    # A list written on Windows has backslashes, and one from macOS has decomposed accents.
    slashed = name.replace("\\", "/")
    composed, decomposed = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    for spelling in (name, slashed, composed, decomposed):
        if os.path.isfile(folder / spelling):  # noqa: PTH113  Path.is_file raises on long names
            return (folder / spelling).resolve()
    return None
