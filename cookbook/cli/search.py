import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cookbook.cli.options import add_library, iso_date, month_day, positive, user_path
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError
from cookbook.core.progress import announce, warn

if TYPE_CHECKING:
    from cookbook.search.hits import Answer
    from cookbook.search.searcher import Searcher

HELP = "Find photos by a sentence, which may hold dates, places and people, or by an example."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="TEXT",
        help="what, when, where and who; - reads a query a line and prints a JSON object a line",
    )
    parser.add_argument("--like", type=user_path, metavar="PHOTO", help="search by this photo")
    add_library(parser)
    parser.add_argument("-k", type=positive, default=10, metavar="N", help="hits (default: 10)")
    parser.add_argument(
        "--today", type=iso_date, metavar="DATE", help='the day that "last year" is counted from'
    )
    parser.add_argument(
        "--birthday", type=month_day, metavar="MM-DD", help='what "my birthday" means'
    )
    parser.add_argument("--html", type=user_path, metavar="FILE", help="also write a gallery")
    parser.add_argument(
        "--exact", action="store_true", help="scan every photo, also in a very large library"
    )


def run(arguments: argparse.Namespace) -> None:
    text = " ".join(arguments.words)
    if text and arguments.like:
        raise InputError("Search by a sentence or by --like, not both at once.")
    if not text.strip() and not arguments.like:
        raise InputError('The query is empty. Try: cookbook search "a dog in snow"')
    if arguments.html:
        _check_gallery(arguments.html, text, arguments.k)

    from cookbook.search.searcher import Searcher

    personal = {"birthday": arguments.birthday} if arguments.birthday else {}
    # Brief for a stream too: the other kernels round differently, and the answers must be the same.
    searcher = Searcher(
        arguments.library,
        warn,
        today=arguments.today,
        personal=personal,
        exact=arguments.exact,
        brief=True,
    )
    if text == "-":
        _answer_lines(searcher, arguments.k)
        return
    if arguments.like:
        answer = searcher.by_example(arguments.like, arguments.k)
    else:
        answer = searcher.by_text(text, arguments.k, last=True)
    if arguments.html:
        _write_gallery(arguments.html, text or f"Like {arguments.like.name}", answer, searcher)
    _print(answer, as_json=arguments.json)


def _print(answer: "Answer", *, as_json: bool) -> None:
    if answer.query.has_conditions and not as_json:
        parts = (f"{kind}: {said}" for kind, said in answer.query.described().items())
        announce(f"Read as {'; '.join(parts)}")
    for note in answer.notes:
        warn(note)
    if as_json:
        say_json(answer.as_json())
    else:
        for hit in answer.hits:
            say(hit.as_line())


def _answer_lines(searcher: "Searcher", k: int) -> None:
    """One object for every line, a bad one too, so that answers stay in step with queries."""
    from cookbook.search.hits import Answer
    from cookbook.search.parsing.query import Query

    _ = searcher.text_encoder  # a broken model ends the command, and is no fault of one line
    for line in sys.stdin.buffer:
        text = line.decode("utf-8-sig", errors="replace").strip()
        try:
            _print(searcher.by_text(text, k), as_json=True)
        except InputError as error:
            warn(error)
            say_json(Answer(Query(text)).as_json() | {"error": str(error)})


def _check_gallery(path: Path, text: str, k: int) -> None:
    from cookbook.search.page import MOST_HITS

    if text == "-":
        raise InputError("--html shows one query. Give it as TEXT, not on stdin.")
    if k > MOST_HITS:
        raise InputError(f"A gallery may hold {MOST_HITS} photos. Lower -k.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file for --html, such as hits.html.")
    if path.exists() and path.suffix.lower() not in (".html", ".htm") and path.stat().st_size:
        raise InputError(f"--html would overwrite {path}. Name a file that ends in .html.")


def _write_gallery(path: Path, title: str, answer: "Answer", searcher: "Searcher") -> None:
    from cookbook.search.page import answer_page

    page = answer_page(title, answer, searcher.bundle.snapshot.preprocessing)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    announce(f"Wrote {path}")
