"""The signal of words: how much of a sentence a photo's owner wrote, and where."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from cookbook.core.text import HAN, name_key
from cookbook.inputs.capture import Label
from cookbook.photos.library.database import Ids
from cookbook.photos.library.labels import LabelFinder
from cookbook.photos.search.ranking import Values

_MOST_TERMS = 32
_LEAST_SHARE = 0.5
_ONE_FOLDER_WORD = 0.1  # "dog" in the name of a folder says little of each photo in it
_LEVELS = 10
_STOP_WORDS = frozenset(
    """a an and are as at be by for from had has have he her his i in into is it its me my of on or
    our s she that the their them there they this to up us was we were while who with you your all
    show find photo photos picture pictures pic pics image images folder album file
    img dsc dscf dscn pxl vid jpg jpeg png heic""".split()  # noqa: SIM905
)
_HAN_STOPS = "的了在和与是着我们"
_REASONS = {
    "folder": "in the folder {}",
    "name": "the file is named {}",
    "keyword": "keyword {}",
    "title": 'titled "{}"',
    "caption": 'captioned "{}"',
    "place": "place written as {}",
}
_LONGEST_SHOWN = 60


def terms_of(text: str) -> list[str]:
    """Return the words worth looking for. Chinese has no spaces, so its are pairs of characters."""
    terms: list[str] = []
    for han, word in re.findall(rf"((?:[{HAN}] ?)+)|(\S+)", name_key(text)):
        for run in re.split(f"[{_HAN_STOPS}]|照片", han.replace(" ", "")):
            terms += map(" ".join, pairwise(run)) if len(run) > 1 else run
        terms += [word] if word and word not in _STOP_WORDS else []
    return list(dict.fromkeys(terms))


class Words:
    """Each array has an entry for each photo id."""

    def __init__(self, finder: LabelFinder, text: str, owners: Ids) -> None:
        self._finder, self._hits = finder, Counter[int]()
        terms = terms_of(text)[:_MOST_TERMS]
        counts, own = np.zeros(len(owners), np.uint8), np.zeros(len(owners), bool)
        for at, term in enumerate(terms):
            if counts.max(initial=0) + len(terms) - at < _LEAST_SHARE * len(terms):
                break  # no photo can reach the least share any more
            found = finder.find([term])
            counts[owners[np.append(found.own, found.by_folder)]] += 1
            own[owners[found.own]] = True
            self._hits.update(found.labels.tolist())
        shares = np.arange(len(terms) + 1) / max(len(terms), 1)
        levels = np.where(shares >= _LEAST_SHARE, np.round(shares**2 * _LEVELS) / _LEVELS, 0)
        self.signal: Values = levels[counts]
        self.whole = (counts == len(terms)) & (counts > 0)  # every word was written
        if len(terms) == 1:
            self.signal[self.whole & ~own] = _ONE_FOLDER_WORD

    def note(self, labels: Ids) -> None:
        self._hits.update(labels.tolist())

    def reasons(self, paths: Iterable[str]) -> list[str]:
        """Name the label of these files that has the most of the sentence's words."""
        labels = self._finder.of_files(paths)
        best = max(labels, key=lambda number: self._hits[number], default=None)
        return [_reason(labels[best])] if best and self._hits[best] else []


def _reason(label: Label) -> str:
    is_long = len(label.text) > _LONGEST_SHOWN
    return _REASONS[label.kind].format(label.text[:_LONGEST_SHOWN] + ("..." if is_long else ""))
