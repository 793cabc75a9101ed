"""Stars, favourites, cameras and kinds of file, which a photo either has or has not."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from cookbook.core.text import name_key
from cookbook.photos.search.parsing.sentence import END, FILTER, START, TAKEN, Sentence

_TRIGGERS = (
    *("star", "favo", "screen", "video", "raw", "taken", "shot", "from", "phone", "camera"),
    *("photo", "pic", "星", "收藏", "截", "视频", "拍"),
)
_ASKING = r"^(?:(?:show|find) (?:me )?)?(?:all )?(?:(?:my|our|an?|the) )?$|的$"
_NUMBERS = ("one", "two", "three", "four", "five", *"一二三四五", *"12345")
_PHOTOS = r"(?:photo(?:graph)?|picture|pic|image|shot|file)s?"
_STARS = (
    rf"(?:{START}(?P<least>at least )?(?P<count>[1-5]|{'|'.join(_NUMBERS[:5])})"
    r"(?P<plus>\+| or more)?[ -]?stars?(?P<more> (?:or|and) (?:more|up|above|better))?"
    rf"(?P<noun> {_PHOTOS})?{END}"
    r"|(?P<digit>[1-5一二三四五])星级?(?P<above>以上)?(?=的|照片|$))"
)
_FAVOURITES = (
    rf"{START}(?:(?:my|our) )?(?:favou?rites|favou?rited? {_PHOTOS}){END}|我?收藏(?=的|夹|$)夹?"
)
_KINDS = {
    "screenshot": rf"{START}screen ?shots?{END}|截图|截屏",
    "video": rf"{START}video(?: clip)?s?{END}|视频",
    "raw": rf"{START}raws{END}|{START}raw(?: {_PHOTOS}{END}|$)",
}
_NAME = r"(?P<name>[a-z0-9][a-z0-9-]*(?: [a-z0-9-]+){0,3})"
_CAMERAS = (
    rf"{START}(?P<cue>(?:taken|shot|photographed) (?:with|on|by|using)|from|with|on) "
    rf"(?:my |our |the |an? )?{_NAME}",
    rf"^(?:my )?(?P<name>[a-z0-9]+(?: [a-z0-9]+){{0,2}}?)(?P<cue> {_PHOTOS}){END}",
    rf"(?P<cue>用)(?:我的)? ?{_NAME} ?拍摄?的?",
)
# A library may have no photo from one, and then the answer is none.
_BRANDS = {
    *("iphone", "ipad", "pixel", "samsung", "huawei", "xiaomi", "canon", "nikon", "sony"),
    *("fujifilm", "olympus", "panasonic", "leica", "pentax", "gopro", "dji"),
}
_NO_CAMERA = {
    "camera",
    "digital",
    "pro",
    "max",
    "mini",
    "plus",
    "air",
    "note",
    "one",
    "zoom",
    "hero",
}


class Filter(NamedTuple):
    kind: Literal["kind", "stars", "favourites", "camera"]
    values: tuple[str, ...]  # a kind, the least and most stars, or the library's cameras
    said: str


def take_filters(
    sentence: Sentence, cameras: Callable[[], list[str]]
) -> dict[tuple[int, int], Filter]:
    """Take the filters out of the sentence, and return each by its span."""
    found: dict[tuple[int, int], Filter] = {}
    if not any(word in sentence.folded for word in _TRIGGERS):
        return found
    for span, meant in (*_stars(sentence), *_kinds(sentence), *_cameras(sentence, cameras)):
        if sentence.is_free(*span):
            start, end = span
            asking = re.search(_ASKING, sentence.folded[:start])
            span = asking.start() if asking else start, end
            sentence.take(*span, FILTER)
            found[span] = meant
    return found


_Found = Iterator[tuple[tuple[int, int], Filter]]


def _stars(sentence: Sentence) -> _Found:
    for match in re.finditer(_STARS, sentence.folded):
        # Neither "a five star hotel" nor "three stars on a flag" is a rating.
        closed = sentence.precedes(match.end(), rf"$|,|{TAKEN}|from|in|of|with|taken|videos?")
        is_rating = not (match["count"] or "").isalpha() or sentence.follows(
            match.start(), "^|rated"
        )
        if match["digit"] or match["noun"] or (closed and is_rating):
            least = _NUMBERS.index(match["count"] or match["digit"]) % 5 + 1
            is_open = any(match[word] for word in ("least", "plus", "more", "above"))
            said = f"{least} star{'s' if least > 1 else ''}{' or more' if is_open else ''}"
            yield match.span(), Filter("stars", (str(least), str(5 if is_open else least)), said)
    for match in re.finditer(_FAVOURITES, sentence.folded):
        yield match.span(), Filter("favourites", (), "favourites")


def _kinds(sentence: Sentence) -> _Found:
    for kind, pattern in _KINDS.items():
        for match in re.finditer(pattern, sentence.folded):
            start, end = match.span()
            if kind == "video" and not _is_a_file(sentence, match):
                continue
            if kind != "raw" or match[0] != "raw" or sentence.follows(start, f"^|in|{TAKEN}"):
                said = "RAW files" if kind == "raw" else f"{kind}s"
                yield (start, end), Filter("kind", (kind,), said)


def _is_a_file(sentence: Sentence, match: re.Match[str]) -> bool:
    """Tell `a video of a dog` from `video games` and from `children watching videos`."""
    start, end = match.span()
    if not match[0].isascii():
        return not sentence.follows(start, "[看拍录制]") and sentence.precedes(end, "$|[里中的,]")
    if sentence.follows(start, r"(?:watch|tak|mak|shoot|record|film|play|rent)\w*(?: an?| the)?"):
        return False
    opens = sentence.follows(start, r"^(?:an?|the|my)?|not?|without")
    return sentence.ends_phrase(end) and (
        match[0].endswith("s") or opens or end == len(sentence.text)
    )


def _cameras(sentence: Sentence, cameras: Callable[[], list[str]]) -> _Found:
    known = {name: f" {name_key(name)} " for name in cameras()}
    for pattern in _CAMERAS:
        for match in re.finditer(f"(?={pattern})", sentence.folded):
            words, start = match["name"].split(), match.start("name")
            # A girl "with an iPhone" only holds one.
            is_bare = match["cue"] in ("from", "with", "on")
            if is_bare and not (
                sentence.follows(start, "my|our")
                and sentence.follows(match.start(), rf"^|{_PHOTOS}|videos?|{TAKEN}")
            ):
                continue
            for count in range(len(words), 0, -1):
                key = name_key(said := " ".join(words[:count]))
                meant = tuple(name for name in known if f" {key} " in known[name])
                if (
                    meant and key not in _NO_CAMERA and not key.isdigit() and len(key) > 1
                ) or key in _BRANDS:
                    end = start + len(said)
                    shown = f"taken with {sentence.text[start:end]}"
                    closing = re.match(" ?拍摄?的?", sentence.folded[end:])
                    yield (
                        (match.start(), end + len(closing[0] if closing else "")),
                        Filter("camera", meant, shown),
                    )
                    break
