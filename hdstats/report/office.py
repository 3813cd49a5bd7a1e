"""A table as a Word or an Excel file. The libraries are imported on first use."""

import re
from collections.abc import Sequence
from pathlib import Path

from hdstats.report.layout import Row, Table

_WIDEST = 50  # characters; a longer cell wraps


def write_docx(path: Path, table: Table, notes: Sequence[str], rows: Sequence[Row]) -> None:
    """With a journal's three rules: above and below the header, and below the last row."""
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn
    from docx.shared import Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""  # the library's name, by default
    if table.title:
        caption = document.add_paragraph()
        caption.add_run(table.title).bold = True
        caption.paragraph_format.keep_with_next = True
    grid = document.add_table(0, len(table.header))
    widths = _widths(table)
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width * min(6, 432 / sum(widths)))  # the page has 432 points between its margins
    for position, (cells, row) in enumerate(_lines(table, rows)):
        line = grid.add_row()
        if position == 0:  # repeat it on each page
            line._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # noqa: SLF001
        edges = ["top", "bottom"] if position == 0 else ["bottom"] if position == len(table.rows) else []
        for k, (cell, content) in enumerate(zip(line.cells, cells, strict=True)):
            paragraph = cell.paragraphs[0]
            run, layout = paragraph.add_run(content), paragraph.paragraph_format
            run.bold, run.font.size = row.is_heading, Pt(10)
            layout.space_before = layout.space_after = Pt(2)
            layout.keep_with_next = row.is_heading
            layout.left_indent = Pt(12 if row.is_indented and k == 0 else 0)
            layout.alignment = WD_ALIGN_PARAGRAPH.LEFT if table.is_text[k] else WD_ALIGN_PARAGRAPH.RIGHT
            if edges:  # python-docx has no interface to borders
                borders = OxmlElement("w:tcBorders")
                borders.extend(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}) for edge in edges)
                cell._tc.get_or_add_tcPr().append(borders)  # noqa: SLF001
    for note in notes:
        paragraph = document.add_paragraph()
        paragraph.add_run(note).font.size = Pt(9)
        paragraph.paragraph_format.space_before, paragraph.paragraph_format.space_after = Pt(3), Pt(0)
    with path.open("wb") as file:
        document.save(file)


def write_xlsx(path: Path, table: Table, notes: Sequence[str], rows: Sequence[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import Cell
    from openpyxl.styles import Alignment, Border, Font, Side
    from openpyxl.utils import get_column_letter

    book, rule, widths = Workbook(), Side("thin"), _widths(table)
    sheet = book.worksheets[0]
    sheet.title, book.properties.creator = "Table", None
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0  # it prints one page wide

    def write(line: int, column: int, content: str, *, bold: bool = False, size: int = 11) -> Cell:
        # Excel reads _x0041_ as the character of that code, unless its underscore is itself written so.
        cell = sheet.cell(line, column, re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", content) or None)
        if content:  # text whatever it starts with, and still so after it is edited
            cell.data_type, cell.quotePrefix = "s", True
        cell.font = Font(name="Calibri", size=size, bold=bold)
        return cell

    first = 2 if table.title else 1
    if table.title:
        write(1, 1, table.title, bold=True)
    for position, (cells, row) in enumerate(_lines(table, rows)):
        for k, content in enumerate(cells):
            cell, side = write(first + position, k + 1, content, bold=row.is_heading), table.is_text[k]
            indent = int(row.is_indented and k == 0)
            cell.alignment = Alignment("left" if side else "right", "top", wrap_text=True, indent=indent)
            if position in (0, len(table.rows)):
                cell.border = Border(top=rule if position == 0 else None, bottom=rule)
    for line, note in enumerate(notes, first + len(table.rows) + 2):
        write(line, 1, note, size=9)
    for k, width in enumerate(widths):
        sheet.column_dimensions[get_column_letter(k + 1)].width = width
    book.save(path)


def _lines(table: Table, rows: Sequence[Row]) -> list[tuple[Sequence[str], Row]]:
    """The header and the rows, each as its printable cells and its style."""
    return [(table.header, Row((), is_heading=True)), *zip(table.rows, rows, strict=True)]


def _widths(table: Table) -> list[int]:
    return [min(max(map(len, column)), _WIDEST) + 4 for column in zip(table.header, *table.rows, strict=True)]
