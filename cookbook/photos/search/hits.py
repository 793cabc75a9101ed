"""Ranked photos, and the reasons for them. A reason is made from a hit's own signals alone."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from cookbook.bundle.snapshot import Thresholds
from cookbook.core.text import counted, printable
from cookbook.photos.library.places import INSIDE
from cookbook.photos.library.store import Photo
from cookbook.photos.search.candidates import Match
from cookbook.photos.search.parsing.english import MONTHS
from cookbook.photos.search.parsing.query import Query

Strength = Literal["strong", "fair", "weak"]

_NEW = 0.5  # of the freshness signal: younger than its half-life
_DAYS_OF_A_MONTH = 28


@dataclass(frozen=True)
class Hit:
    """One photo that a search found.

    Attributes:
        path: Its file.
        score: It orders one query's hits, and is no threshold.
        signals: Each signal's share of the score.
        why: The reasons, as phrases.
        cosine: To the query. None for a sentence without content.
        content: How well the content matches: `strong`, `fair`, `weak`, or None.
        matches: It meets the dates, places and people, and its content is not weak.
    """

    photo: Photo
    signals: dict[str, float]  # each one's share of the score
    why: list[str]
    cosine: float | None = None  # None for a sentence without content
    content: Strength | None = None
    fits: bool = True  # it meets each kind of condition that the sentence has

    @property
    def path(self) -> Path:
        return Path(self.photo.path)

    @property
    def score(self) -> float:
        return sum(self.signals.values())

    @property
    def matches(self) -> bool:
        return self.fits and self.content != "weak"

    def as_line(self) -> str:
        return printable(f"{self.score:6.3f}  {self.photo.path}  ({', '.join(self.why)})")

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.photo.path,
            "score": self.score,
            "signals": self.signals,
            "why": self.why,
            "cosine": self.cosine,
            "content": self.content,
            "matches": self.matches,
        }


def strength_of(logit: float, thresholds: Thresholds) -> Strength:
    if logit >= thresholds.strong_match:
        return "strong"
    return "fair" if logit >= thresholds.fair_match else "weak"


def fits(query: Query, match: Match) -> bool:
    dated, placed = bool(match.time) or not query.dates, bool(match.location) or not query.places
    return dated and placed and len(match.names) == len(query.people)


def condition_reasons(query: Query, match: Match, photo: Photo) -> list[str]:
    reasons = []
    if match.taken_at:
        day = datetime.fromisoformat(match.taken_at)
        by_day = any((days.last - days.first).days + 1 < _DAYS_OF_A_MONTH for days in query.dates)
        said = f"{f'{day.day} ' if by_day else ''}{MONTHS[day.month - 1].title()} {day.year}"
        reasons.append(f"{'taken' if match.time == 1 else 'file saved'} {said}")
    elif query.dates:
        reasons.append("another date" if photo.capture.taken_at else "date unknown")
    if match.place:
        town = "near" if match.location == INSIDE else "on the outskirts of"
        reasons.append(f"{town if match.place.kind == 'town' else 'in'} {match.place.name}")
    elif query.places:
        reasons.append("position unknown" if photo.capture.lat is None else "another place")
    if match.names:
        reasons.append(f"with {' and '.join(match.names)}")
    if untagged := len(query.people) - len(match.names):
        reasons.append(f"{counted(untagged, 'name')} not tagged")
    return reasons


def freshness_reasons(share: float, weight: float) -> list[str]:
    return ["new file"] if weight and share >= _NEW * weight else []
