import argparse
import sys

from cookbook.cli.options import complain
from cookbook.core.errors import CheckError, InputError
from cookbook.lab.notebooks import find_notebooks
from tools import CHAPTERS, ROOT
from tools.book.chapters import executed, for_reading, gaps
from tools.book.site import build_site


def main() -> int:
    parser = argparse.ArgumentParser(prog="make book")
    parser.add_argument("--small", action="store_true", help="use each notebook's quick sizes")
    small = parser.parse_args().small
    folder, out = CHAPTERS.with_name("chapters-small") if small else CHAPTERS, ROOT / "out" / "book"
    try:
        runs = {n.name: executed(n, folder, small=small) for n in find_notebooks([])}
        if found := [f"In {name}, {gap}." for name, run in runs.items() for gap in gaps(run)]:
            raise CheckError(" ".join(found))
        build_site({name: for_reading(run, folder) for name, run in runs.items()}, out)
    except (CheckError, InputError) as error:
        complain(error)
        return 1
    print(f"The book is at {(out / 'index.html').as_uri()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
