"""Summaries as HTML and Markdown."""

import re
from collections.abc import Sequence

from hdstats.report.layout import Layout, Table

# Styles are inline, because notebooks bring their own alignment rules and may strip style sheets.
_RULE = "1px solid #888"
_TABLE = f'<table style="border-collapse: collapse; margin: 0 0 1em; border-top: {_RULE}; border-bottom: {_RULE}">'
_TITLE = "caption-side: top; text-align: left; font-weight: bold; white-space: nowrap"
_CAPTION = f'<caption style="{_TITLE}; padding: 0.2em 0.6em">'
_CELL = "padding: 0.2em 0.6em; vertical-align: top"
_TEXT = f"text-align: left; {_CELL}; max-width: 22em; overflow-wrap: break-word"
_NUMBER = f"text-align: right; {_CELL}; white-space: nowrap; font-variant-numeric: tabular-nums"


def render_html(layout: Layout) -> str:
    lines = [_TABLE, f"{_CAPTION}{layout.title}</caption>"]
    for label, value in layout.long_facts:
        lines.append(f'<tr>{_cells([label], [True])}<td colspan="3" style="{_TEXT}">{value}</td></tr>')
    pair = [True, False]
    lines += [f"<tr>{_cells(row[:2], pair)}{_cells(row[2:], pair)}</tr>" for row in layout.paired_facts]
    lines.append("</table>")
    for table in layout.tables:
        lines += _html_lines(table)
    return _fragment(lines, layout.notes)


def html_table(table: Table, notes: Sequence[str]) -> str:
    return _fragment(_html_lines(table), notes)


def _html_lines(table: Table) -> list[str]:
    return [
        _TABLE,
        f"{_CAPTION}{table.title}</caption>",
        f'<thead><tr style="border-bottom: {_RULE}">{_cells(table.header, table.is_text, "th")}</tr></thead>',
        "<tbody>",
        *(f"<tr>{_cells(row, table.is_text)}</tr>" for row in table.body),
        "</tbody></table>",
    ]


def _fragment(lines: Sequence[str], notes: Sequence[str]) -> str:
    # These classes keep MathJax away from names with dollar signs.
    opening = '<div class="hdstats-summary tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
    paragraphs = [f'<p style="margin: 0.3em 0; max-width: 50em; font-size: 90%">{note}</p>' for note in notes]
    return "\n".join([opening, *lines, *paragraphs, "</div>"])


def _cells(cells: Sequence[str], is_text: Sequence[bool], tag: str = "td") -> str:
    weight = "; font-weight: normal" if tag == "td" else ""
    values = (
        f'<{tag} style="{_TEXT if text else _NUMBER}">{cell}</{tag}>'
        for cell, text in zip(cells[1:], is_text[1:], strict=True)
    )
    return f'<th style="{_TEXT}{weight}">{cells[0]}</th>{"".join(values)}'


def escape_markdown(text: str) -> str:
    """Escape what is markup within a line. An underscore between letters or digits is not."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def render_markdown(layout: Layout) -> str:
    blocks = [f"### {layout.title}"] if layout.title else []
    facts = [*([*fact, "", ""] for fact in layout.long_facts), *layout.paired_facts]
    if facts:
        blocks.append(_pipe_table([""] * 4, [True, False] * 2, facts))
    for table in layout.tables:
        blocks += _markdown_blocks(table)
    return _document(blocks, layout.notes)


def markdown_table(table: Table, notes: Sequence[str]) -> str:
    return _document(_markdown_blocks(table), notes)


def _markdown_blocks(table: Table) -> list[str]:
    title = [f"#### {table.title}"] if table.title else []
    return [*title, _pipe_table(table.header, table.is_text, table.body)]


def _document(blocks: Sequence[str], notes: Sequence[str]) -> str:
    # A note must not begin as a list or a rule does.
    paragraphs = [re.sub(r"^(\d+(?=[.)])|(?=[-+]))", r"\1\\", note.strip()) for note in notes]
    return "\n\n".join([*blocks, *paragraphs]) + "\n"


def _pipe_table(header: Sequence[str], is_text: Sequence[bool], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    columns = list(zip(widths, is_text, strict=True))

    def line(cells: Sequence[str]) -> str:
        padded = (c.ljust(width) if text else c.rjust(width) for c, (width, text) in zip(cells, columns, strict=True))
        return f"| {' | '.join(padded)} |"

    rule = [":".ljust(width, "-") if text else ":".rjust(width, "-") for width, text in columns]
    return "\n".join(map(line, [header, rule, *rows]))
