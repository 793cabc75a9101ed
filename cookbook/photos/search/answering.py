"""From a parsed query and its vectors to ranked hits, in one view of the library."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.inputs.clock import days_old
from cookbook.photos.faces.recognition import Recognition
from cookbook.photos.library import facts
from cookbook.photos.library.database import Ids, distinct
from cookbook.photos.library.store import Photo, Store, file_on_disk
from cookbook.photos.search import hits, ranking
from cookbook.photos.search.candidates import Drawing, Pool
from cookbook.photos.search.hits import Hit
from cookbook.photos.search.matching import Mask, Matches
from cookbook.photos.search.parsing.query import Query
from cookbook.photos.search.ranking import CONDITIONS, SIGNALS, Values
from cookbook.vectors.embeddings import Floats

if TYPE_CHECKING:
    from cookbook.bundle.snapshot import Ranking, SearchSnapshot

# Cosines between photos spread about three times as far as those to a sentence.
_EXAMPLE_SHARE = 1 / 3
_PAGE = 20
_AVOIDED_SHARE = 0.5  # of its vector, taken away to find candidates without it

_Cosine = TypeVar("_Cosine", float, Values)


class Vectors(NamedTuple):
    text: Floats | None = None
    avoided: Floats | None = None
    example: Floats | None = None


class _Scored(NamedTuple):
    labels: Ids
    shares: dict[str, Values]  # all but freshness
    order: Ids


@dataclass
class Answering:
    store: Store
    pool: Pool
    snapshot: "SearchSnapshot"
    settings: "Ranking"
    query: Query
    vectors: Vectors
    today: date
    recognition: Recognition

    def __post_init__(self) -> None:
        self._matches = Matches(self.store, self.query, self.pool.owners, self.recognition)
        text, _, example = self.vectors
        parts = [] if example is None else [_EXAMPLE_SHARE * example]
        parts += [] if text is None else [text]
        self._direction: Floats | None = np.sum(parts, axis=0) if parts else None
        self._is_by_example = text is None and example is not None
        self._uses_words = text is not None and self.settings.weights.words > 0
        self._files: dict[int, Photo | None] = {}
        self._copies: dict[int, list[Photo]] = {}
        self._gone: set[int] = set()  # since the last `index`

    def hits(self, k: int | None) -> list[Hit]:
        """Return the best `k`, or with None every match."""
        count = max(k or 0, self.settings.candidates)
        while True:
            labels = self._matching if k is None else self._candidates(count)
            found = self._best(self._scored(labels), k or len(labels))
            if k is None or len(found) >= k or count >= len(self.pool.owners):
                break
            count *= 4
        if self._gone and not found and self._matches.allowed.all() and k:
            raise InputError(
                "None of the library's photos is on disk.",
                "Plug the drive in or, if they moved, run 'cookbook index' on their new folder.",
            )
        if self._gone:
            warn(
                f"Left out {counted(len(self._gone), 'photo')} no longer on disk. Plug the drive "
                "in, or run 'cookbook index': on their new folder if they moved, and else alone."
            )
        return found

    def total(self) -> int:
        """Count the matches as they would be listed. Call it after `hits`."""
        is_counted = np.zeros(len(self.pool.owners), bool)
        photos = self.pool.owners[self._matching]
        is_counted[
            self.pool.bursts[photos[~np.isin(photos, list(self._gone))]]
            if self._stacks_bursts
            else photos
        ] = True
        return int(is_counted.sum())

    @property
    def _stacks_bursts(self) -> bool:
        return self.vectors.example is None  # an example's nearest are what was asked for

    @cached_property
    def _newest(self) -> Ids:
        ids = facts.newest_first(self.store)
        own: Ids = ids[self.pool.owners[ids] == ids]
        return own

    @cached_property
    def _drawing(self) -> Drawing:
        assert self._direction is not None
        return Drawing(self.pool, self._direction)

    @cached_property
    def _matching(self) -> Ids:
        """The labels that meet the conditions, and whose content is not weak or was written."""
        fits, text, owners = self._matches.fits, self.vectors.text, self.pool.owners
        if self._direction is None:
            labels = distinct(self._newest[fits[self._newest]])
        elif text is None:
            labels = np.flatnonzero(self.pool.is_stored & fits[owners])
        else:
            model = self.snapshot.model
            least = (self.snapshot.thresholds.fair_match - model.logit_bias) / model.logit_scale
            drawing = self._drawing if self.vectors.example is None else Drawing(self.pool, text)
            shown = drawing.at_least(fits & ~self._written, least, roughly=bool(fits.all()))
            is_match = self.pool.is_stored & (fits & self._written)[owners]
            is_match[shown] = True
            labels = np.flatnonzero(is_match)
        return labels[~self._shows_avoided(labels)]

    @cached_property
    def _written(self) -> Mask:
        whole: Mask = self._matches.words.whole
        return whole if self._uses_words else np.zeros_like(whole)

    def _candidates(self, count: int) -> Ids:
        """Return the best of each group that fits equally well, so that none cuts another's."""
        matches, found = self._matches, [np.empty(0, np.int64)]
        levels = ranking.levels_of([*matches.signals.values(), matches.words.signal, matches.fits])
        avoiding = self._avoiding
        for level in np.flatnonzero(np.bincount(levels)) if levels.any() else (0,):
            if not (among := matches.allowed & (levels == level)).any():
                continue
            if self._direction is None:
                found.append(self._newest[among[self._newest]][:count])
                continue
            is_the_rest = level == levels[0] and bool(matches.allowed.all())  # no photo has id 0
            for drawing in filter(None, (self._drawing, avoiding)):
                found.append(drawing.best(among, count, roughly=is_the_rest))
        return distinct(*found)

    @cached_property
    def _avoiding(self) -> Drawing | None:
        if self._direction is None or self.vectors.avoided is None:
            return None
        return Drawing(self.pool, self._direction - _AVOIDED_SHARE * self.vectors.avoided)

    def _logits(self, labels: Ids, vector: Floats) -> Values:
        cosines: Values = self.pool.cosines(labels, vector).astype(float)
        if not np.isfinite(cosines).all():
            raise FloatingPointError("a stored vector is not a number")
        return self._logit(cosines)

    def _logit(self, cosine: _Cosine) -> _Cosine:
        return self.snapshot.model.logit_scale * cosine + self.snapshot.model.logit_bias

    def _shows_avoided(self, labels: Ids) -> Mask:
        if self.vectors.avoided is None:
            return np.zeros(len(labels), bool)
        return self._logits(labels, self.vectors.avoided) >= self.snapshot.thresholds.fair_match

    def _scored(self, labels: Ids) -> _Scored:
        matches, (text, avoided, example) = self._matches, self.vectors
        photos, fair = self.pool.owners[labels], self.snapshot.thresholds.fair_match
        logits = None if text is None else self._logits(labels, text)
        if logits is not None:
            logits = np.where(self._written[photos], ranking.lifted(logits, fair), logits)
        if example is not None:
            alike = _EXAMPLE_SHARE * self._logits(labels, example)
            logits = alike if logits is None else logits + alike
        if avoided is not None:
            penalty = ranking.penalty_of(self._logits(labels, avoided), fair)
            logits = -penalty if logits is None else logits - penalty
        signals = {name: matches.signals[name][photos] for name in CONDITIONS}
        shares = ranking.score_shares(logits, signals, matches.words.signal[photos], self.settings)
        if self._is_by_example and example is not None and not self.query.has_conditions:
            shares["semantic"] = self.pool.cosines(labels, example).astype(float)
        ties = labels
        if self._direction is None:
            places = np.zeros(len(self.pool.owners), np.int64)
            places[self._newest[::-1]] = np.arange(len(self._newest))
            ties = -places[labels]
        return _Scored(labels, shares, np.lexsort((ties, -np.sum([*shares.values()], axis=0))))

    def _best(self, scored: _Scored, k: int) -> list[Hit]:
        """Read files in the order of the scores, until freshness can lift no other into the `k`."""
        has_freshness = self.vectors.text is not None
        weight = self.settings.weights.freshness if has_freshness else 0.0
        found: dict[int, tuple[dict[str, float], Photo, int]] = {}
        bar = -np.inf
        for label, shares in self._in_order(scored):
            if len(found) >= k and (not weight or sum(shares.values()) + weight < bar):
                break
            photo_id = int(self.pool.owners[label])
            stack = int(self.pool.bursts[photo_id]) if self._stacks_bursts else photo_id
            if stack in found or not (photo := self._file_of(photo_id)):
                continue
            age = np.array(days_old(photo.mtime, self.today), float)
            fresh = ranking.freshness_signal(age, self.settings.freshness_half_life_days)
            found[stack] = shares | {"freshness": weight * float(fresh)}, photo, label
            if len(found) == k:
                bar = min(sum(each[0].values()) for each in found.values())
        # A tie goes to the photo that was taken last, and then to the newer file.
        ranked = sorted(
            found.values(),
            key=lambda each: (sum(each[0].values()), each[1].capture.taken_at or "", each[1].mtime),
            reverse=True,
        )
        labels = np.array([label for *_, label in ranked[:k]], np.int64)
        columns = (
            [None] * len(labels) if vector is None else self.pool.cosines(labels, vector).tolist()
            for vector in self.vectors
        )
        rows = zip(ranked, zip(*columns, strict=True), strict=False)
        return [self._hit(*each, cosines) for each, cosines in rows]

    def _in_order(self, scored: _Scored) -> Iterator[tuple[int, dict[str, float]]]:
        """Yield each label with its shares. Their files are looked up a page at a time."""
        for start in range(0, len(scored.order), _PAGE):
            page = scored.order[start : start + _PAGE]
            self._copies = self.store.copies_of(self.pool.owners[scored.labels[page]].tolist())
            rows = np.transpose([share[page] for share in scored.shares.values()]).tolist()
            for label, row in zip(scored.labels[page].tolist(), rows, strict=True):
                yield label, dict(zip(scored.shares, row, strict=True))

    def _hit(
        self, shares: dict[str, float], photo: Photo, label: int, cosines: tuple[float | None, ...]
    ) -> Hit:
        matches, (text, avoided, example) = self._matches, cosines
        photo_id, thresholds = int(self.pool.owners[label]), self.snapshot.thresholds
        others = self._others(photo_id)
        why = hits.condition_reasons(self.query, matches, photo_id, photo)
        if shares["words"] or any(flags[photo_id] for flags in matches.by_label.values()):
            copies = (file.path for file in self.store.photos(photo_id))
            why += matches.words.reasons([*copies, *others])
        why += hits.freshness_reasons(shares["freshness"], self.settings.weights.freshness)
        is_avoided = avoided is not None and self._logit(avoided) >= thresholds.fair_match
        why += [f"looks like {self.query.avoided}"] if is_avoided else []
        second = None
        if photo.capture.kind == "video" and self._direction is not None:
            second = self.store.value("SELECT second FROM frames WHERE photo_id = ?", label)
        why += hits.stack_reasons(photo, second, others)
        strength = None if text is None else hits.strength_of(self._logit(text), thresholds)
        if strength:
            why.insert(0, f"{strength} content match")
        if example is not None:
            why.insert(0, f"looks alike, with cosine {example:.3f}")
        return Hit(
            self.recognition.added_to(photo, photo_id),
            {name: shares[name] for name in SIGNALS},
            why,
            cosine=text if example is None else example,
            content=strength,
            fits=bool(matches.fits[photo_id]) and not is_avoided,
            is_written=bool(self._written[photo_id]),
            second=second,
            others=others,
        )

    @cached_property
    def _members(self) -> dict[int, list[int]]:
        members: dict[int, list[int]] = {}
        for photo_id, leader in self.store.rows("SELECT photo_id, leader FROM stacks"):
            members.setdefault(leader, []).append(photo_id)
        return members

    def _others(self, photo_id: int) -> list[str]:
        """Return the other files that this hit stands for."""
        pool, matches = self.pool, self._matches
        if not pool.is_stacked[photo_id]:
            return []
        shots = [photo_id]
        if self._stacks_bursts:
            leader = int(pool.bursts[photo_id])
            burst = [leader, *(m for m in self._members.get(leader, ()) if pool.owners[m] == m)]
            shots += [
                m for m in burst if m != photo_id and matches.fits[m] >= matches.fits[photo_id]
            ]
        beside = [
            m for shot in shots for m in self._members.get(shot, ()) if pool.owners[m] == shot
        ]
        files = (file_on_disk(self.store.photos(member)) for member in (*shots[1:], *beside))
        return sorted(file.path for file in files if file)

    def _file_of(self, photo_id: int) -> Photo | None:
        if photo_id not in self._files:
            copies = self._copies[photo_id]
            self._files[photo_id] = file_on_disk(copies)
            if copies and not self._files[photo_id]:
                self._gone.add(photo_id)
        return self._files[photo_id]
