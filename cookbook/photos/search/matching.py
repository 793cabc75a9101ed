"""Which photos meet a query's conditions and words, as arrays with an entry for each photo id."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from cookbook.core.text import name_key
from cookbook.inputs.capture import LabelKind
from cookbook.photos.faces.recognition import Recognition
from cookbook.photos.library import facts
from cookbook.photos.library.database import Database, Ids, distinct
from cookbook.photos.library.labels import LabelFinder
from cookbook.photos.places.gazetteer import INSIDE, OUTSKIRTS
from cookbook.photos.search.parsing.filters import Filter
from cookbook.photos.search.parsing.query import Conditions, Query
from cookbook.photos.search.ranking import CONDITIONS
from cookbook.photos.search.words import Words, terms_of

# Copying sets a file's mtime, a year holds more than the days asked for, and a folder's name is
# not about each photo in it. So these count for less.
UNSURE = 0.5
_STANDING_IN: tuple[LabelKind, ...] = ("folder", "keyword", "place")

Mask = NDArray[np.bool_]


class Matches:
    """`owners` maps a video's frames and a photo's companions to the photo that stands for them."""

    def __init__(
        self, library: Database, query: Query, owners: Ids, recognition: Recognition
    ) -> None:
        self._library, self._owners, self._query = library, owners, query
        self.recognition = recognition
        self._finder = LabelFinder(library)
        size, wanted = len(owners), query.wanted
        self.signals = {name: np.zeros(size) for name in CONDITIONS}
        self.words = Words(self._finder, query.text, owners)
        self.by_label = {name: np.zeros(size, bool) for name in CONDITIONS}
        self.place = np.zeros(size if wanted.places else 0, np.int32)  # among `wanted.places`
        self.people = [np.zeros(size, np.int32) for _ in wanted.people]  # 1 + the name's place
        self._match_dates()
        self._match_places()
        self._match_people()
        if query.text and (wanted.dates or wanted.places or wanted.people):
            self._match_whole_sentence()

        asked = zip(
            CONDITIONS, (wanted.dates, wanted.places or query.excluded.places, ()), strict=True
        )
        self.allowed = self._allowed(query.excluded)
        self.fits: Mask = self.allowed.copy()
        for name in (name for name, is_asked in asked if is_asked):
            self.fits &= self.signals[name] > 0
        if wanted.people:
            self.fits &= np.all(self.people, axis=0) | self.by_label["people"]

    def _match_dates(self) -> None:
        time = self.signals["time"]
        found = [facts.taken_between(self._library, *days) for days in self._query.wanted.dates]
        for side, value in ((0, UNSURE), (1, 1.0)):
            for ids in found:
                time[self._owners[ids[side]]] = value
        for phrase in self._query.phrases.get("time", ()):
            self._stand_in("time", self._labelled(phrase, "time"))

    def _match_places(self) -> None:
        location, places = self.signals["location"], self._query.wanted.places
        if self._query.excluded.places and not places:
            location[self._owners[facts.with_position(self._library)]] = INSIDE
        # What is written last stays: the nearer place, and a town before its country.
        order = sorted(range(len(places)), key=lambda at: (places[at].kind == "town", -at))
        for closeness in (OUTSKIRTS, INSIDE):
            for at in order:
                ids = self._owners[facts.taken_in(self._library, places[at], closeness)]
                location[ids], self.place[ids] = closeness, at
        for phrase in self._query.phrases.get("location", ()):
            self._stand_in("location", self._labelled(phrase, "location"))

    def _match_people(self) -> None:
        groups, written = self._query.wanted.people, []
        for group, shown in zip(groups, self.people, strict=True):
            for showing in (self.recognition.showing, partial(facts.showing, self._library)):
                for at, name in enumerate(group, 1):
                    shown[self._owners[showing(name)]] = at
            self.signals["people"] += (shown > 0) / len(groups)
            written.append(np.concatenate([self._labelled(name, "people") for name in group]))
        if written:
            ids, counts = np.unique(np.concatenate([*map(distinct, written)]), return_counts=True)
            self._stand_in("people", ids[counts == len(groups)])

    def _labelled(self, phrase: str, signal: str) -> Ids:
        """Return the photos in a folder such as `Rome`, whose files do not tell that themselves."""
        if not (key := name_key(phrase)):
            return np.empty(0, np.int64)
        found = self._finder.find([key], _STANDING_IN)
        self.words.note(found.labels)
        ids = np.append(found.own, found.by_folder)
        return facts.without_fact(self._library, signal, ids) if len(ids) else ids

    def _stand_in(self, signal: str, ids: Ids) -> None:
        ids = self._owners[ids]
        ids = ids[self.signals[signal][ids] == 0]
        self.signals[signal][ids], self.by_label[signal][ids] = UNSURE, True

    def _match_whole_sentence(self) -> None:
        """`Lake Garda` may be read as a lake near the town of Garda, and yet be a folder's name."""
        if self._query.excluded or not (terms := terms_of(self._query.typed)):
            return
        found, wanted = self._finder.find(terms), self._query.wanted
        self.words.note(found.labels)
        ids = np.append(found.own, found.by_folder)
        for signal, asked in zip(
            CONDITIONS, (wanted.dates, wanted.places, wanted.people), strict=True
        ):
            if asked:
                self._stand_in(signal, ids)
        self.words.signal[self._owners[ids]] = 1
        self.words.whole[self._owners[ids]] = True

    def _allowed(self, excluded: Conditions) -> Mask:
        library, filters = self._library, self._query.wanted.filters
        allowed = np.ones(len(self._owners), bool)
        for kind in {each.kind for each in filters}:  # "videos or screenshots" can only be either
            passing = np.zeros(len(allowed), bool)
            for each in (each for each in filters if each.kind == kind):
                passing[self._owners[self._passing(each)]] = True
            allowed &= passing
        for ids in (
            *(facts.taken_between(library, *days)[0] for days in excluded.dates),
            *(facts.taken_in(library, place, INSIDE) for place in excluded.places),
            *(facts.showing(library, name) for group in excluded.people for name in group),
            *(self.recognition.showing(name) for group in excluded.people for name in group),
            *map(self._passing, excluded.filters),
        ):
            allowed[self._owners[ids]] = False
        return allowed

    def _passing(self, wanted: Filter) -> Ids:
        if wanted.kind == "stars":
            return facts.rated(self._library, *map(int, wanted.values))
        if wanted.kind == "camera":
            return facts.taken_with(self._library, wanted.values)
        if wanted.kind == "favourites":
            return facts.favourites(self._library)
        ids = facts.of_kind(self._library, wanted.values[0])
        # A Live Photo's film is no video.
        return ids[self._owners[ids] == ids] if wanted.values[0] == "video" else ids
