"""Results that describe themselves once, for a terminal, for Jupyter and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cookbook.core.text import html_text, printable

_LONG_CELL = 24


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[object]]
    header: Sequence[object] | None = None

    def as_text(self) -> str:
        rows = [self.header, *self.rows] if self.header else self.rows
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def as_html(self, align: str = "left") -> str:
        """Return HTML, with the first column aligned left. Every cell is text, never markup."""

        def html_row(tag: str, row: Sequence[object]) -> str:
            rest = "".join(_html_cell(tag, cell, align) for cell in row[1:])
            return f"<tr>{_html_cell('th', row[0], 'left')}{rest}</tr>"

        head = f"<thead>{html_row('th', self.header)}</thead>" if self.header else ""
        body = "".join(html_row("td", row) for row in self.rows)
        return f"<table>{head}<tbody>{body}</tbody></table>"


Blocks = Iterator[str | Table]


class Report:
    """The base of every result. Unless it says otherwise, it is a dataclass of plain values."""

    @property
    def ok(self) -> bool:
        """False makes a command exit with 1."""
        return True

    def as_json(self) -> dict[str, Any]:
        """Return what the command prints under `--json`."""
        return asdict(self)  # type: ignore[call-overload, no-any-return]

    def blocks(self) -> Blocks:
        """Yield the lines and tables that people read."""
        yield Table(list(self.as_json().items()))

    def __init_subclass__(cls) -> None:
        # IPython looks no further than the first class with a __repr__, such as a dataclass's.
        cls._repr_pretty_ = cls._repr_pretty_  # type: ignore[method-assign]

    def __str__(self) -> str:
        blocks = (b.as_text() if isinstance(b, Table) else printable(b) for b in self.blocks())
        return "\n".join(blocks)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return "".join(
            block.as_html() if isinstance(block, Table) else f"<p>{html_text(block)}</p>"
            for block in self.blocks()
            if block
        )


@dataclass(frozen=True)
class PlainReport(Report):
    """The result of a job that has a command and no public function."""

    json: dict[str, Any]
    text: Sequence[str | Table]
    failed: bool = False

    @property
    def ok(self) -> bool:
        return not self.failed

    def as_json(self) -> dict[str, Any]:
        return self.json

    def blocks(self) -> Blocks:
        yield from self.text


def abridged(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _html_cell(tag: str, value: object, align: str) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else printable(value)
    # A long key or list has no spaces to break at, and would squeeze the columns beside it.
    wrap = ";overflow-wrap:anywhere;min-width:12em" if len(text) > _LONG_CELL else ""
    return f'<{tag} style="text-align:{align}{wrap}">{html_text(text)}</{tag}>'
