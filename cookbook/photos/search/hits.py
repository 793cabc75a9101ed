"""Ranked photos, and the reasons for them. A reason is made from a hit's own signals alone."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cookbook.core.text import counted, printable
from cookbook.photos.library.store import Photo
from cookbook.photos.places.gazetteer import INSIDE
from cookbook.photos.search.matching import Matches
from cookbook.photos.search.parsing.english import MONTHS
from cookbook.photos.search.parsing.query import Query

if TYPE_CHECKING:
    from cookbook.bundle.snapshot import Thresholds

Strength = Literal["strong", "fair", "weak"]

_NEW = 0.5  # of the freshness signal: younger than its half-life
_DAYS_OF_A_MONTH = 28


@dataclass(frozen=True)
class Hit:
    """One photo that a search found.

    Attributes:
        id: For `Library.photo` and `Library.thumbnail`.
        path: Its file.
        kind: `photo`, `screenshot`, `raw` or `video`.
        score: It orders one query's hits, and is no threshold.
        signals: Each signal's share of the score.
        why: The reasons, as phrases.
        cosine: To the query. None for a sentence without content.
        content: How well the content matches: `strong`, `fair`, `weak`, or None.
        matches: It meets the conditions, and its content is not weak or its owner wrote the words.
        taken_at: Its date in local time, as ISO 8601, or None.
        place: Such as `Arezzo, Italy`, or None.
        people: The names of those who are tagged or recognised.
        second: Where in a video the best frame is. Else None.
        others: The paths of the other files that it stands for: a burst's, a RAW file or a Live
            Photo's film.
    """

    photo: Photo
    signals: dict[str, float]  # each one's share of the score
    why: list[str]
    cosine: float | None = None  # None for a sentence without content
    content: Strength | None = None
    fits: bool = True  # it meets each kind of condition that the sentence has
    is_written: bool = False  # its owner wrote every word of the content
    second: float | None = None
    others: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.photo.key

    @property
    def kind(self) -> str:
        return self.photo.capture.kind

    @property
    def path(self) -> Path:
        return Path(self.photo.path)

    @property
    def score(self) -> float:
        return sum(self.signals.values())

    @property
    def matches(self) -> bool:
        return self.fits and (self.content != "weak" or self.is_written)

    @property
    def taken_at(self) -> str | None:
        return self.photo.capture.taken_at

    @property
    def place(self) -> str | None:
        return self.photo.place

    @property
    def people(self) -> list[str]:
        return list(self.photo.capture.people)

    def as_line(self) -> str:
        why = f"{'' if self.matches else 'no match: '}{', '.join(self.why)}"
        return printable(f"{self.score:6.3f}  {self.photo.path}  ({why})")

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.photo.path,
            "score": self.score,
            "signals": self.signals,
            "why": self.why,
            "cosine": self.cosine,
            "content": self.content,
            "matches": self.matches,
            "taken_at": self.taken_at,
            "place": self.place,
            "people": self.people,
            "second": self.second,
            "count": 1 + len(self.others),
            "others": self.others,
        }


def strength_of(logit: float, thresholds: "Thresholds") -> Strength:
    if logit >= thresholds.strong_match:
        return "strong"
    return "fair" if logit >= thresholds.fair_match else "weak"


def condition_reasons(query: Query, matches: Matches, photo_id: int, photo: Photo) -> list[str]:
    """A condition that only a folder's name or a keyword meets has that as its reason."""
    reasons, wanted, capture = [], query.wanted, photo.capture
    if not query.has_conditions:
        return []
    time, location, _ = (float(signal[photo_id]) for signal in matches.signals.values())
    written = {name for name, flags in matches.by_label.items() if flags[photo_id]}
    if wanted.dates and "time" not in written:
        missed = "another date" if capture.taken_at else "date unknown"
        reasons.append(_when(query, photo) if time and capture.taken_at else missed)
    if (wanted.places or query.excluded.places) and "location" not in written:
        if not location:
            reasons.append("position unknown" if capture.lat is None else "another place")
        elif wanted.places:
            place = wanted.places[matches.place[photo_id]]
            town = "near" if location == INSIDE else "on the outskirts of"
            reasons.append(f"{town if place.kind == 'town' else 'in'} {place.name}")
        else:
            reasons.append(f"in {photo.country}" if photo.country else "elsewhere")
    shown = zip(wanted.people, (int(numbers[photo_id]) for numbers in matches.people), strict=True)
    names = [group[number - 1] for group, number in shown if number]
    recognised = [name for name in names if matches.recognition and name not in capture.people]
    if tagged := [name for name in names if name not in recognised]:
        reasons.append(f"with {' and '.join(tagged)}")
    if recognised:
        reasons.append(f"{' and '.join(recognised)} recognised")
    if (untagged := len(wanted.people) - len(names)) and "people" not in written:
        reasons.append(
            f"{counted(untagged, 'name')} not {'found' if matches.recognition else 'tagged'}"
        )
    facts = {
        "kind": "RAW" if capture.kind == "photo" else capture.kind.replace("raw", "RAW"),
        "stars": counted(capture.rating, "star") if capture.rating else "rated",
        "favourites": "favourite",
        "camera": f"taken with {capture.camera}",
    }
    return [*reasons, *dict.fromkeys(facts[each.kind] for each in wanted.filters)]


def _when(query: Query, photo: Photo) -> str:
    capture = photo.capture
    day = datetime.fromisoformat(capture.taken_at or "")
    said = f"{MONTHS[day.month - 1].title()} {day.year}"
    if capture.taken_until:
        return f"taken in {said if capture.taken_until.startswith(f'{day:%Y-%m}') else day.year}"
    by_day = any((d.last - d.first).days + 1 < _DAYS_OF_A_MONTH for d in query.wanted.dates)
    verb = "file saved" if capture.taken_at_source == "mtime" else "taken"
    return f"{verb} {f'{day.day} ' if by_day else ''}{said}"


def stack_reasons(photo: Photo, second: float | None, others: list[str]) -> list[str]:
    reasons = [] if second is None else ["at {}:{:02}".format(*divmod(int(second), 60))]
    shots = {path.rpartition(".")[0] for path in (photo.path, *others)}
    if len(shots) > 1:
        return [*reasons, f"burst of {len(shots)}"]
    return [*reasons, *(f"also as {path.rpartition('.')[2].upper()}" for path in others)]


def freshness_reasons(share: float, weight: float) -> list[str]:
    return ["new file"] if weight and share >= _NEW * weight else []
