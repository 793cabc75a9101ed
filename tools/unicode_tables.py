"""Write what `str.lower` knows as tables for the C++ tokenizer: python -m tools.unicode_tables"""

import sys
import textwrap
import unicodedata
from collections.abc import Callable
from itertools import groupby

from tools import ROOT

_SIGMA, _FINAL_SIGMA = "\u03a3", "\u03c2"


def _runs(name: str, comment: str, value_of: Callable[[str], int]) -> str:
    """Runs of code points of one value, each at a step of 1 or, as in Latin Extended, of 2."""
    runs: list[list[int]] = []
    for value, codes in groupby(range(sys.maxunicode + 1), lambda code: value_of(chr(code))):
        first, *others = codes
        if value and not others and runs and runs[-1][1:] == [first - 2, 2, value]:
            runs[-1][1] = first
        elif value:
            runs.append([first, first + len(others), 1 if others else 2, value])
    cells = " ".join(f"{{{','.join(map(str, run))}}}," for run in runs)
    return f"// {comment}\nconstexpr Run {name}[] = {{\n{textwrap.fill(cells, 120)}\n}};\n"


def _role(character: str) -> int:
    if f"{character}{_SIGMA}".lower().endswith(_FINAL_SIGMA):
        return 1
    return 2 * f"A{character}{_SIGMA}".lower().endswith(_FINAL_SIGMA)


def main() -> None:
    parts = (
        f"// Written by tools/unicode_tables.py, from Unicode {unicodedata.unidata_version}.",
        "#pragma once\n\nstruct Run {\n    int first, last, step, value;\n};\n",
        _runs(
            "to_lower", "What lowering adds to a code point.", lambda c: ord(c.lower()[0]) - ord(c)
        ),
        _runs("case_roles", "Beside a sigma: 1 is a cased letter, and 2 is looked past.", _role),
    )
    (ROOT / "cpp" / "search" / "unicode_tables.h").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
