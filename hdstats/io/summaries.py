"""A summary in a file: its cells, as text."""

from hdstats.io.record import Fields, Record
from hdstats.report import Summary, Table


def write_summary(summary: Summary) -> Fields:
    tables = [
        {
            "title": table.title,
            "header": list(table.header),
            "rows": list(map(list, table.rows)),
            "text_columns": list(table.text_columns),
        }
        for table in summary.tables
    ]
    facts = list(map(list, summary.facts))
    return {"title": summary.title, "facts": facts, "tables": tables, "notes": list(summary.notes)}


def read_summary(record: Record) -> Summary:
    tables = []
    for each in record.records("tables"):
        header, text_columns = each.items("header", str), tuple(each.items("text_columns", int))
        tables.append(Table(each.get("title", str), header, _rows(each, "rows", len(header)), text_columns))
    return Summary(record.get("title", str), read_facts(record), tables, record.items("notes", str))


def read_facts(record: Record) -> list[tuple[str, str]]:
    return [(label, value) for label, value in _rows(record, "facts", 2)]


def _rows(record: Record, name: str, width: int) -> list[list[str]]:
    rows = record.items(name, list)
    if not all(len(row) == width and all(isinstance(cell, str) for cell in row) for row in rows):
        raise record.wrong(name, f"should hold rows of {width} texts")
    return rows
