"""Summaries keep their alignment, and their text stays text."""

from xml.etree import ElementTree

import pytest

from hdstats.report import Summary, Table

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


@pytest.mark.parametrize("render", [Summary.as_text, Summary.as_html, Summary.as_latex, Summary.as_markdown])
def test_a_table_without_rows_says_so(render):
    assert "(none)" in render(Summary("Fit", [], [Table("Selected", ["", "coef"], [])], []))


@pytest.mark.parametrize("render", [Summary.as_text, Summary.as_html, Summary.as_latex, Summary.as_markdown])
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
                r"age & $-$1.25 & 0.3 \\",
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
        ("CD4⁺ O₂", r"CD4\textsuperscript{+} O\textsubscript{2}"),
        ("Ⅳ\u200b ≠ 5′", r"IV $\neq$ 5$'$"),
        ("Mu\u0308ller", "Müller"),
        ("癌", r"{\ifdefined\Umathchar{}癌\else{}{[}U+764C{]}\fi}"),
        ("TNF-α ≤ 1", r"TNF-$\alpha$ $\leq$ 1"),
    ],
)
def test_latex_escapes(text, escaped):
    assert everywhere(text).as_latex().count(escaped) == 10


@pytest.mark.parametrize(("header", "rows"), [(["", "coef"], [["age"]]), ([], [])])
def test_a_malformed_table_is_refused(header, rows):
    with pytest.raises(ValueError, match="'Selected'"):
        Table("Selected", header, rows)


def parse_markdown(text):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return ElementTree.fromstring(f"<div>{parser.render(text)}</div>")


@pytest.mark.parametrize(
    "text",
    [
        "<b>",
        "a_b%",
        "x&y",
        "&lt;",
        "a|b",
        r"a\|b",
        "*x*",
        "_x_",
        "`x`",
        "[a](b)",
        "~~x~~",
        "# x #",
        "1. x",
        "- x",
        "---",
    ],
)
def test_markdown_parses_back_to_the_same_text(text):
    page = parse_markdown(everywhere(text).as_markdown())
    assert sum(piece.removesuffix(":") == text for piece in page.itertext()) == 10
    assert {node.tag for node in page.iter()} == {"div", "h3", "h4", "table", "thead", "tbody", "tr", "th", "td", "p"}


def test_text_columns_are_left_aligned_in_every_format():
    table = Table("", ["", "size", "members"], [["1", "2", "+a, -b, +long"], ["2", "10", "+c"]], text_columns=(2,))
    summary = Summary("Fit", [], [table], [])
    lines = summary.as_text().splitlines()[-5:]
    assert lines[0].index("members") == lines[2].index("+a") == lines[3].index("+c")
    assert r"\begin{tabular}{lrl}" in summary.as_latex()
    for page in (ElementTree.fromstring(summary.as_html()), parse_markdown(summary.as_markdown())):
        row = list(page.iter("tr"))[-1]
        assert ["left" in cell.get("style") for cell in row] == [True, False, True]


def test_long_latex_tables_continue_and_long_names_wrap():
    rows = [[f"row{k}", "1"] for k in range(99)] + [["probe_" * 12, "1"]]
    latex = Summary("Fit", [], [Table("Selected", ["", "coef"], rows)], []).as_latex()
    assert latex.count("Selected (continued)") == 2
    assert all(latex.count(f"row{k} &") == 1 for k in range(99))
    assert latex.count(r"probe\_\allowbreak{}") == 12
