"""Tables for notebooks."""

from collections.abc import Mapping
from html import escape

from IPython.display import HTML

from cookbook.core.text import printable

_LONG_CELL = 24


def table(rows: Mapping[str, Mapping[str, object]], align: str = "right") -> HTML:
    """Named rows of named cells. Everything is shown as text, never as markup."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    head = "".join(_cell("th", column.replace("_", " "), align) for column in ("", *columns))
    body = "".join(
        f"<tr>{_cell('th', name, 'left')}"
        f"{''.join(_cell('td', row.get(column, ''), align) for column in columns)}</tr>"
        for name, row in rows.items()
    )
    return HTML(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")


def _cell(tag: str, value: object, align: str) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else printable(value)
    # A long key or list has no spaces to break at, and would squeeze the columns beside it.
    wrap = ";overflow-wrap:anywhere;min-width:12em" if len(text) > _LONG_CELL else ""
    return f'<{tag} style="text-align:{align}{wrap}">{escape(text)}</{tag}>'
