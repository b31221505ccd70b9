"""A titled table, as terminal text, HTML, Markdown or CSV."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tabulate import tabulate

from ...isa.syntax import plain_text

_NAME_WIDTH = 80


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: list[Sequence[Any]]


class Quantity(NamedTuple):
    """A number that is shown with its unit, and sorted by its value."""

    value: int
    text: str

    def __str__(self) -> str:
        return self.text


def shown(cell: Any) -> str:
    if isinstance(cell, int) and not isinstance(cell, bool):
        return f"{cell:,}"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return plain_text(str(cell))


def is_numeric(table: Table, column: int) -> bool:
    return all(isinstance(row[column], int | float | Quantity) for row in table.rows)


def as_text(table: Table) -> str:
    def fitted(text: str) -> str:
        return (
            text if len(text) <= _NAME_WIDTH or not table.headers else "…" + text[1 - _NAME_WIDTH :]
        )

    rows = [[fitted(shown(cell)) for cell in row] for row in table.rows]
    sides = (
        ["right" if is_numeric(table, column) else "left" for column in range(len(rows[0]))]
        if rows
        else None
    )
    return f"{table.title}\n" + tabulate(rows, table.headers, disable_numparse=True, colalign=sides)


def as_html(table: Table) -> str:
    rows = [[shown(cell) for cell in row] for row in table.rows]
    return f"<h4>{html.escape(table.title)}</h4>" + str(
        tabulate(rows, table.headers, "html", disable_numparse=True)
    )


def as_markdown(table: Table) -> str:
    def inert(text: str) -> str:
        return re.sub(r"[\\`*|\[\]]|\b_|_\b", r"\\\g<0>", html.escape(text, quote=False))

    rows = [[inert(shown(cell)) for cell in row] for row in table.rows]
    headers = table.headers or [""] * len(rows[0])
    return (
        f"## {inert(table.title)}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}\n"
    )


def as_csv(table: Table) -> str:
    def inert(cell: Any) -> Any:
        # A spreadsheet would run text that starts with one of these as a formula.
        return (
            "'" + cell
            if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
            else cell
        )

    text = io.StringIO()
    for row in (table.headers, *([inert(cell) for cell in row] for row in table.rows)):
        # The writer quotes only the line breaks that its own terminator has.
        line = io.StringIO()
        csv.writer(line, lineterminator="\r\n").writerow(row)
        text.write(line.getvalue().removesuffix("\r\n") + "\n")
    return text.getvalue()
