"""A search's result."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from cookbook.core.display import Blocks, Report
from cookbook.photos.search.hits import Hit
from cookbook.photos.search.parsing.query import Part, Query

MOST_HITS = 500  # on a page


@dataclass(frozen=True)
class SearchResult(Report):
    """What a search found. In Jupyter it shows as pictures.

    Attributes:
        hits: A list of `Hit`, best first.
        total: How many photos match, whether or not they are among the hits.
        notes: What was ambiguous in the sentence, or that nothing really matches.
        parts: How the sentence was read, as a list of `Part`, with those that were left out.
    """

    query: Query
    hits: list[Hit] = field(default_factory=list)
    title: str = ""
    total: int = 0
    remarks: tuple[str, ...] = ()  # on the library
    parts: list[Part] = field(default_factory=list)

    def blocks(self) -> Blocks:
        yield from (hit.as_line() for hit in self.hits)

    def _repr_html_(self) -> str:
        from cookbook.photos.search.page import answer_html

        return answer_html(self.title, replace(self, hits=self.hits[:MOST_HITS]))

    @property
    def notes(self) -> list[str]:
        return [*self.query.notes, *filter(None, [self._shortfall()]), *self.remarks]

    @property
    def summary(self) -> str:
        shown = sum(hit.matches for hit in self.hits)
        said = f"{self.total:,} {'photo matches' if self.total == 1 else 'photos match'}"
        return f"{said}." if shown >= self.total else f"{said}, and {shown:,} of them are shown."

    def by_date(self) -> Self:
        """Return the same hits, the newest first, and the matches before the rest."""
        hits = sorted(self.hits, key=lambda hit: (hit.matches, hit.taken_at or ""), reverse=True)
        return replace(self, hits=hits)

    def _shortfall(self) -> str | None:
        asked = [kind for kind in self.query.described() if kind not in ("content", "not")]
        conditions = " and ".join(asked or ["conditions"])
        if self.total or not (self.hits or self.query.has_conditions):
            return None
        if not any(hit.fits for hit in self.hits):
            nearest = " The hits are only the nearest." if self.hits else ""
            return f"No photo matches these {conditions}.{nearest}"
        among = f" among the photos of these {conditions}" if asked else ""
        return f"Nothing really matches{among}: the hits are weak, and only the nearest in content."

    def as_json(self) -> dict[str, Any]:
        hits = [hit.as_json() for hit in self.hits]
        return {
            "query": self.query.as_json(),
            "hits": hits,
            "total": self.total,
            "notes": self.notes,
        }
