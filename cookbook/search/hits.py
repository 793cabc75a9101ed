"""Ranked photos, and the reasons for them. A reason is made from a hit's own signals alone."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from cookbook.core.snapshot import Thresholds
from cookbook.core.text import counted, printable
from cookbook.library.places import INSIDE
from cookbook.library.store import Photo
from cookbook.search.matches import Match
from cookbook.search.parsing.english import MONTHS
from cookbook.search.parsing.query import Query

Strength = Literal["strong", "fair", "weak"]

_NEW = 0.5  # of the freshness signal: younger than its half-life
_DAYS_OF_A_MONTH = 28


@dataclass(frozen=True)
class Hit:
    photo: Photo
    signals: dict[str, float]  # each one's share of the score
    why: list[str]
    cosine: float | None = None  # None for a sentence without content
    strength: Strength | None = None
    fits: bool = True  # it meets each kind of condition that the sentence has

    @property
    def score(self) -> float:
        return sum(self.signals.values())

    @property
    def is_match(self) -> bool:
        return self.fits and self.strength != "weak"

    def as_line(self) -> str:
        return printable(f"{self.score:6.3f}  {self.photo.path}  ({', '.join(self.why)})")

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.photo.path,
            "score": self.score,
            "signals": self.signals,
            "why": self.why,
            "cosine": self.cosine,
            "content": self.strength,
            "matches": self.is_match,
        }


@dataclass(frozen=True)
class Answer:
    query: Query
    hits: list[Hit] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [*self.query.notes, *filter(None, [self._shortfall()])]

    def _shortfall(self) -> str | None:
        if not self.hits or any(hit.is_match for hit in self.hits):
            return None
        asked = [kind for kind in self.query.described() if kind != "content"]
        if not any(hit.fits for hit in self.hits):
            return f"No photo matches these {' and '.join(asked)}. The hits are only the nearest."
        among = f" among the photos of these {' and '.join(asked)}" if asked else ""
        return f"Nothing really matches{among}: the hits are weak, and only the nearest in content."

    def as_json(self) -> dict[str, Any]:
        hits = [hit.as_json() for hit in self.hits]
        return {"query": self.query.as_json(), "hits": hits, "notes": self.notes}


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
