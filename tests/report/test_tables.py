"""Summaries keep their alignment, and their text stays text."""

from xml.etree import ElementTree

import pytest

from hdstats.report.tables import Summary, Table

FACTS = [("Rows", "156"), ("Subjects", "52"), ("Penalty", "SCAD")]
COEFFICIENTS = Table("Selected", ["", "coef", "P>|z|"], [["age", "-1.25", "0.3"], ["sex[T.m]", "10.5", "0.04"]])
SUMMARY = Summary("Mixed model", FACTS, [COEFFICIENTS], ["Zeros are hidden."])


def everywhere(text):
    """Make a summary with the text in each of its ten places."""
    return Summary(text, [(text, text), ("Long " * 10, text)], [Table(text, [text] * 2, [[text] * 2])], [text])


def test_text_layout():
    assert SUMMARY.as_text().splitlines() == [
        " " * 39 + "Mixed model",
        "=" * 90,
        "Rows:                                   156    Penalty:                               SCAD",
        "Subjects:                                52",
        "=" * 90,
        "",
        "Selected",
        "-" * 90,
        "                                                         coef                        P>|z|",
        "-" * 90,
        "age                                                     -1.25                          0.3",
        "sex[T.m]                                                 10.5                         0.04",
        "-" * 90,
        "",
        "Zeros are hidden.",
    ]


def test_consoles_show_text_and_notebooks_html():
    assert str(SUMMARY) == repr(SUMMARY) == SUMMARY.as_text()
    assert SUMMARY._repr_html_() == SUMMARY.as_html()


def test_a_long_name_widens_every_table():
    name = "g" * 120
    text = Summary("Fit", FACTS, [COEFFICIENTS, Table("", ["", "coef"], [[name, "1.5"]])], []).as_text()
    assert f"{name}   1.5" in text
    assert {len(line) for line in text.splitlines() if line.startswith(("-", "=", "age", "Rows"))} == {126}


def test_long_facts_and_notes_wrap_between_words():
    formula = " + ".join(f"HLA-DRB{number}" for number in range(40))
    text = Summary("Fit", [("Formula", formula), *FACTS], [], [formula]).as_text()
    assert max(map(len, text.splitlines())) == 90
    assert " ".join(text.split()).count(formula) == 2


def test_alignment_counts_terminal_cells():
    table = Table("", ["", "coef"], [["年齢", "1"], ["e\u0301", "2"]])
    lines = Summary("Fit", [], [table], []).as_text().splitlines()
    assert "年齢" + " " * 85 + "1" in lines
    assert "e\u0301" + " " * 88 + "2" in lines


@pytest.mark.parametrize("render", [Summary.as_text, Summary.as_html, Summary.as_latex])
def test_a_table_without_rows_says_so(render):
    assert "(none)" in render(Summary("Fit", [], [Table("Selected", ["", "coef"], [])], []))


@pytest.mark.parametrize("render", [Summary.as_text, Summary.as_html, Summary.as_latex])
def test_line_breaks_become_spaces(render):
    assert render(everywhere("a\nb\r\nc\td")).count("a b c d") == 10


def test_html_holds_the_cells_in_order():
    _, table = ElementTree.fromstring(SUMMARY.as_html()).iter("table")
    cells = [[cell.text or "" for cell in row] for row in table.iter("tr")]
    assert cells == [COEFFICIENTS.header, *COEFFICIENTS.rows]


@pytest.mark.parametrize("text", ["<b>bold</b>", "x&y", "&lt;", "P>|z|", "</table><!--"])
def test_html_parses_back_to_the_same_text(text):
    page = ElementTree.fromstring(everywhere(text).as_html())
    assert sum(piece.removesuffix(":") == text for piece in page.itertext()) == 10


def test_latex_table():
    assert (
        "\n".join(
            [
                r"\begin{tabular}{lrr}",
                r"\toprule",
                r" & coef & P\textgreater{}\textbar{}z\textbar{} \\",
                r"\midrule",
                r"age & -1.25 & 0.3 \\",
                r"sex{[}T.m{]} & 10.5 & 0.04 \\",
                r"\bottomrule",
            ]
        )
        in SUMMARY.as_latex()
    )


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a_b%", r"a\_b\%"),
        ("x&y#$", r"x\&y\#\$"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("y ~ x^2", r"y \textasciitilde{} x\textasciicircum{}2"),
        ("<b>", r"\textless{}b\textgreater{}"),
        ("[T.b]", "{[}T.b{]}"),
        ("*a--b", "{*}a{-}{-}b"),
        ("TNF-α ≤ 1", r"TNF-$\alpha$ $\leq$ 1"),
    ],
)
def test_latex_escapes(text, escaped):
    assert everywhere(text).as_latex().count(escaped) == 10


@pytest.mark.parametrize(("header", "rows"), [(["", "coef"], [["age"]]), ([], [])])
def test_a_malformed_table_is_refused(header, rows):
    with pytest.raises(ValueError, match="'Selected'"):
        Table("Selected", header, rows)
