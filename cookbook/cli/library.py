"""The verbs of photo search. Each calls a method of `Library`."""

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cookbook
from cookbook.cli.options import (
    Call,
    Parser,
    Verbs,
    add_library,
    positive,
    show,
    user_path,
    whole_number,
)
from cookbook.core.display import PlainReport, Report
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.processes import release_large_blocks_at_once
from cookbook.core.progress import announce, warn
from cookbook.core.text import printable

VERBS = Verbs()
# Each action's usage, and the least and the most arguments that it takes.
_ON_PEOPLE = {
    "name": ("ID NAME", 2, math.inf),
    "merge": ("ID ID...", 2, math.inf),
    "split": ("ID [PHOTO...]", 1, math.inf),
    "hide": ("ID...", 1, math.inf),
    "show": ("ID...", 1, math.inf),
    "regroup": ("", 0, 0),
    "forget": ("", 0, 0),
}


@VERBS.add("Add folders of photos to a library, embedding only what is new or changed.")
def index(parser: Parser) -> Call:
    add = parser.add_argument
    alone = "with none, the library's known folders are scanned again"
    add("folders", nargs="*", type=user_path, metavar="DIR", help=alone)
    add_library(parser)
    own = "the library's own, and photo-search for a new library"
    add("--bundle", help=f"a bundle's folder, or a snapshot to build (default: {own})")
    add("--threads", type=positive, metavar="N", help="photos at a time (default: one a core)")
    add("--backend", choices=("cpu", "vulkan"), help="of an ncnn bundle (default: the bundle's)")
    kept_out = "keep a name, such as Screenshots or '*.gif', or a path out from now on; repeatable"
    add("--exclude", action="append", default=[], metavar="PATTERN", help=kept_out)
    add("--include", action="append", default=[], metavar="PATTERN", help="lift an --exclude")
    searched = "how the library is searched from now on (default: as its snapshot says)"
    add("--structure", choices=("auto", "exact", "approximate"), help=searched)
    add("--scheduler", metavar="ADDRESS", help="decode and embed on this Dask scheduler's workers")
    add("--faces", action="store_true", help="also find faces and group them, from now on")
    add("--faces-bundle", metavar="BUNDLE", help="the same, with another bundle than 'faces'")

    def call(library: Path, folders: list[Path], **keywords: Any) -> Report:
        release_large_blocks_at_once()
        return cookbook.Library(library).index(*folders, **keywords)

    return call


@VERBS.add("Find photos by a sentence, which may hold dates, places and people, or by an example.")
def search(parser: Parser) -> Call:
    add = parser.add_argument
    said = "what, when, where and who; - reads a query a line and prints a JSON object a line"
    add("words", nargs="*", metavar="TEXT", help=said)
    add("--like", type=user_path, metavar="PHOTO", help="search by this photo, too")
    add_library(parser)
    add("-k", type=positive, default=10, metavar="N", help="hits (default: 10)")
    add("--today", metavar="DATE", help='the day that "last year" is counted from')
    add("--birthday", metavar="MM-DD", help='what "my birthday" means')
    add("--html", type=user_path, metavar="FILE", help="also write a gallery")
    add("--exact", action="store_true", help="scan every photo, also in a very large library")
    add("--all", action="store_true", help="every match and nothing else, in place of -k")
    add("--sort", choices=("score", "date"), default="score", help="default: %(default)s")
    add("--paths", action="store_true", help="print only each hit's path, for a pipe")
    add("-0", dest="null", action="store_true", help="as --paths, ending each with a zero byte")

    def call(
        library: Path, words: list[str], as_json: bool, paths: bool, null: bool, **keywords: Any
    ) -> Iterator[Report]:
        if (paths or null) and (as_json or words == ["-"]):
            raise InputError("--paths and -0 print no JSON.", "Choose one or the other.")
        opened = cookbook.Library(library, keep_loaded=False)
        if words == ["-"] and not keywords["like"]:
            _answer_lines(library, **keywords)
            return
        result = opened.search(" ".join(words), **keywords)
        if result.query.has_conditions and not as_json:
            parts = (f"{kind}: {said}" for kind, said in result.query.described().items())
            announce(f"Read as {'; '.join(parts)}")
        for note in result.notes:
            warn(note)
        if result.total and not as_json:
            is_cut = result.total > sum(hit.matches for hit in result.hits)
            announce(result.summary + (" --all lists them." if is_cut else ""))
        if paths or null:
            _print_paths([hit.photo.path for hit in result.hits], b"\0" if null else b"\n")
        else:
            yield result

    return call


def _print_paths(paths: list[str], end: bytes) -> None:
    """A pipe gets each name's own bytes, and a terminal nothing that it would obey."""
    if end == b"\n" and any("\n" in path for path in paths):
        raise InputError("A hit's path has a line break in it.", "Use -0 in place of --paths.")
    shown = map(printable, paths) if sys.stdout.isatty() else paths
    sys.stdout.buffer.write(b"".join(os.fsencode(path) + end for path in shown))
    sys.stdout.buffer.flush()


def _answer_lines(folder: Path, html: Path | None, **keywords: Any) -> None:
    """Print one object for every line, a bad one too, so that answers stay in step with queries."""
    from cookbook.photos.search.parsing.query import Query
    from cookbook.photos.search.result import SearchResult

    if html:
        raise InputError("--html shows one query.", "Give it as TEXT, not on stdin.")
    library = cookbook.Library(folder)
    # A broken model ends the command, and is no fault of one line.
    library.searcher(keywords["today"], keywords["birthday"], exact=keywords["exact"]).load()
    for line in sys.stdin.buffer:
        text, failure = line.decode("utf-8-sig", errors="replace").strip(), {}
        try:
            result = library.search(text, **keywords)
        except InputError as error:
            result, failure = SearchResult(Query(text)), {"error": str(error)}
        for note in (*result.notes, *failure.values()):
            warn(note)
        show(PlainReport(result.as_json() | failure, ()), as_json=True)


@VERBS.add("List the people whose faces were found, or name, merge, split or hide them.")
def people(parser: Parser) -> Call:
    add = parser.add_argument
    usages = "; ".join(f"{action} {usage}".strip() for action, (usage, *_) in _ON_PEOPLE.items())
    add("action", nargs="?", choices=_ON_PEOPLE, metavar="ACTION", help=usages)
    add("words", nargs="*", metavar="ARGUMENT")
    add("--hidden", action="store_true", help="list the hidden ones too")
    add("--html", type=user_path, metavar="FILE", help="also write a sheet of their faces")
    add_library(parser)

    def call(library: Path, action: str | None, words: list[str], **listing: Any) -> Report:
        opened = cookbook.Library(library)
        if not action:
            return opened.people(**listing)
        usage, least, most = _ON_PEOPLE[action]
        ids = words[:1] if action in ("name", "split") else words
        is_valid = least <= len(words) <= most and all(re.fullmatch("[0-9]{1,18}", i) for i in ids)
        if not is_valid or any(listing.values()):
            raise InputError("The arguments do not fit.", f"Use: cookbook people {action} {usage}")
        return _edit_people(opened, action, [*map(int, ids)], words[len(ids) :])

    return call


def _edit_people(
    library: "cookbook.Library", action: str, ids: list[int], rest: list[str]
) -> Report:
    match action:
        case "name":
            return library.name_person(ids[0], " ".join(rest))
        case "merge":
            return library.merge_people(*ids)
        case "split":
            return library.split_person(ids[0], *rest)
        case "hide" | "show":
            return library.hide_people(*ids, hidden=action == "hide")
        case "regroup":
            return library.regroup_people()
    said = "All face data is deleted." if library.forget_faces() else "There was no face data."
    return PlainReport({"people": []}, [said])


@VERBS.add("Keep the model loaded, and show the library as a page in the browser.")
def serve(parser: Parser) -> Call:
    add = parser.add_argument
    add_library(parser)
    add("--port", type=whole_number(0), default=0, metavar="N", help="default: a free one")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="default: %(default)s, this machine")
    add("--no-open", dest="opens", action="store_false", help="only print the address")

    def call(library: Path, **keywords: Any) -> Iterator[Report]:
        with needs_extra("serve", "Serving the page"):
            from cookbook.web.server import listening
        with listening(cookbook.Library(library), **keywords) as server:
            yield PlainReport({"address": server.address}, [server.address])
            server.run()

    return call


@VERBS.add("Report what a library holds, and which files were skipped.")
def status(parser: Parser) -> Call:
    add_library(parser)
    parser.add_argument("--files", action="store_true", help="list every file")
    parser.add_argument("--verify", action="store_true", help="check everything for damage")
    return lambda library, **keywords: cookbook.Library(library).status(**keywords)


@VERBS.add("List a library's copies and near copies. Nothing is deleted.")
def duplicates(parser: Parser) -> Call:
    add_library(parser)
    return lambda library: cookbook.Library(library).duplicates()


@VERBS.add("Save a yearly date, such as your birthday, for searches to use. Alone, list them.")
def remember(parser: Parser) -> Call:
    parser.add_argument("name", nargs="?", metavar="NAME", help="birthday, anniversary, or any")
    parser.add_argument("day", nargs="?", metavar="MM-DD")
    parser.add_argument("--forget", action="store_true", help="remove NAME")
    add_library(parser)
    return lambda library, **keywords: cookbook.Library(library).remember(**keywords)


@VERBS.add("Forget photos that are gone, or what a library keeps of earlier bundles.")
def prune(parser: Parser) -> Call:
    add = parser.add_argument
    add("--old-versions", action="store_true", help="the vectors and bundles that no search uses")
    add("--missing", action="store_true", help="the photos not on disk now, and their vectors")
    add("--dry-run", action="store_true", help="only list what would go")
    add_library(parser)
    return lambda library, **keywords: cookbook.Library(library).prune(**keywords)
