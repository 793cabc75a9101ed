"""Negation: "not", "without" and "except", before a date, a place or a name, or before content."""

import re
from collections.abc import Iterable

from cookbook.core.text import HAN, fold
from cookbook.photos.search.parsing.sentence import PLACE, START, Sentence

_CONTEXT = 200  # characters
_NEGATOR = (
    rf"(?:{START}(?:(?:but|and) )?(?:not|without|except(?: for)?|excluding|other than|apart from|no"
    r"|never|neither|(?:any|every)\w+ but|(?<!just )outside(?: of)?)(?![a-z])"
    r"|但?是?(?:不是?在?|不要|不含|不包括|不带|没有?在?|除了))"
)
_LEAD_IN = r"(?: ?(?:taken|shot|in|on|at|near|from|with|during|of|the|my|any|[和跟在]))* ?"
_OUTDOORS = r" (?:in|on|at|near|from|taken|shot) "
_JOINER = r" ?(?:,? ?(?:or|nor|and)|,|或者?|和|、)"
_CLOSER = re.compile("[以之]外的?|除外")

_WORDS = r"[a-z'-]+(?: [a-z'-]+)"
_ENGLISH = (
    r"(?P<kept>.*?),? ?\b(?:(?:but |and )?(?:with no|without|(?<!with )no)"
    rf"|(?P<plainly>but not|except(?: for)?|excluding|other than)) "
    rf"(?:any |the )?(?P<avoided>{_WORDS}{{0,2}})"
)
_MOST_KEPT_WORDS = 3
# In "a man with no shirt" or "a no parking sign", the lack is what the photo shows.
_DESCRIBES = (
    r"\b(?:t-shirts?|shirts?|tops?|shoes|pants|clothes|clothing|helmets?|hands|teeth|hair|leaves"
    r"|leash|collar|smoking|parking|entry|signs?|one|is|are|on|in|at|of|to"
    r"|\w{3,}ing \w+)\b|[穿戴系]"
)
_CHINESE = [
    (rf"(?:没有|不带)(?P<avoided>[{HAN}]{{1,4}})的(?P<kept>[{HAN}]{{1,4}})"),
    (rf"除了?(?P<avoided>[{HAN}]{{1,6}})[以之]外的?(?P<kept>[{HAN}]*)"),
    (rf"(?P<kept>[{HAN}]*?)[, ]?但?(?:不要|不包括|除了)(?P<avoided>[{HAN}]{{1,6}})"),
]


def take_negations(sentence: Sentence, spans: Iterable[tuple[int, int]], mark: str) -> set[int]:
    """Return the starts of the spans that are negated, and take the words that say so.

    One "not" reaches over a list, as in `without Tom or Ann`.
    """
    text, earlier_end = sentence.folded, None
    negated: set[int] = set()
    if not _may_negate(text):
        return negated
    for start, end in sorted(spans):
        since = max(start - _CONTEXT, 0)
        opener = re.search(f"(?P<word>{_NEGATOR}){_LEAD_IN}$", text[since:start])
        if opener and opener["word"].endswith("outside"):
            # It negates only a place that it names itself: "outside in winter" is outdoors.
            after = text[since + opener.end("word") : end]
            opener = opener if mark == PLACE and not re.match(_OUTDOORS, after) else None
        joined = earlier_end and re.fullmatch(_JOINER + _LEAD_IN, text[earlier_end:start])
        closer = _CLOSER.match(text, end)
        if opener:
            sentence.take(since + opener.start(), start, mark)
        if joined and earlier_end:
            sentence.take(earlier_end, start, mark)
        if closer:
            sentence.take(*closer.span(), mark)
        earlier_end = end if opener or joined or closer else None
        negated |= {start} if earlier_end else set()
    return negated


def _may_negate(text: str) -> bool:
    """A quick look, which spares most sentences the compiling of these rules."""
    words = (
        "no",
        "without",
        "exc",
        "other",
        "apart",
        "never",
        "neither",
        "but",
        "outside",
        *"不没除外",
    )
    return any(word in text for word in words)


def split_content(content: str) -> tuple[str, str]:
    """Return what is wanted and what is to be avoided, as in `street with no cars`."""
    text = fold(content).rstrip(" .。")
    if '"' in text or not _may_negate(text):
        return content, ""
    for pattern in (_ENGLISH, *_CHINESE):
        if match := re.fullmatch(pattern, text):
            is_plain = match.groupdict().get("plainly")
            is_short = len(match["kept"].split()) <= _MOST_KEPT_WORDS
            if is_plain or (is_short and not re.search(_DESCRIBES, match["avoided"])):
                kept = content[slice(*match.span("kept"))].strip(" ,")
                is_asking = re.fullmatch(
                    r"(?:all )?(?:photos?|pictures?|\w+thing)|照片", fold(kept)
                )
                return "" if is_asking else kept, content[slice(*match.span("avoided"))]
    return content, ""
