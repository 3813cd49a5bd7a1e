"""Lets the same pages render on GitHub and in MkDocs."""

import re


def on_page_content(html, **_):
    """GitHub needs a bar escaped in a table's code spans, and Python-Markdown would show the backslash."""
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
