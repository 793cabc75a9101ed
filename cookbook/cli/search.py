import argparse
import sys
from typing import TYPE_CHECKING, Any

from cookbook.cli.options import add_library, positive, user_path
from cookbook.cli.output import say, say_json, warn
from cookbook.core.errors import InputError

if TYPE_CHECKING:
    from cookbook.search.searcher import Hit, Searcher

HELP = "Find photos by a sentence, or by an example."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="TEXT",
        help="what the photo shows; - reads a query a line and prints a JSON object a line",
    )
    parser.add_argument("--like", type=user_path, metavar="PHOTO", help="search by this photo")
    add_library(parser)
    parser.add_argument("-k", type=positive, default=10, metavar="N", help="hits (default: 10)")


def run(arguments: argparse.Namespace) -> None:
    text = " ".join(arguments.words)
    if text and arguments.like:
        raise InputError("Search by a sentence or by --like, not both at once.")
    if not text.strip() and not arguments.like:
        raise InputError('The query is empty. Try: cookbook search "a dog in snow"')

    from cookbook.search.searcher import Searcher

    searcher = Searcher(arguments.library, warn)
    if text == "-":
        _answer_lines(searcher, arguments.k)
        return
    if arguments.like:
        hits = searcher.by_example(arguments.like, arguments.k)
    else:
        hits = searcher.by_text(text, arguments.k)
    if arguments.json:
        say_json(_answer(text, hits))
    else:
        for hit in hits:
            say(f"{hit.score:6.3f}  {hit.photo.path}")


def _answer_lines(searcher: "Searcher", k: int) -> None:
    """One object for every line, a bad one too, so that answers stay in step with queries."""
    _ = searcher.text_encoder  # a broken model ends the command, and is no fault of one line
    for line in sys.stdin.buffer:
        text = line.decode("utf-8-sig", errors="replace").strip()
        try:
            say_json(_answer(text, searcher.by_text(text, k)))
        except InputError as error:
            warn(error)
            say_json(_answer(text, []) | {"error": str(error)})


def _answer(text: str, hits: list["Hit"]) -> dict[str, Any]:
    return {
        "query": {"text": text, "dates": [], "places": [], "people": []},
        "hits": [
            {"path": hit.photo.path, "score": hit.score, "signals": hit.signals, "why": hit.why}
            for hit in hits
        ],
    }
