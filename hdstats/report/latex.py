"""Summaries as LaTeX that fits the page."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

from hdstats.report.layout import Layout, Table

_LONG_CELL = 40  # characters; a longer text cell wraps
_PAGE = 36  # lines in one tabular, which cannot break across pages

_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta",
    "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "π": "pi",
    "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "ς": "varsigma", "Υ": "Upsilon",
}  # fmt: skip
_SYMBOLS = {
    "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∼": "sim", "≡": "equiv", "≪": "ll", "≫": "gg", "∓": "mp",
    "∞": "infty", "√": "surd", "∑": "Sigma", "∆": "Delta", "∂": "partial", "∈": "in", "∩": "cap", "∪": "cup",
    "⋅": "cdot", "∙": "cdot", "∗": "ast", "↔": "leftrightarrow", "⇒": "Rightarrow", "⩽": "leq", "⩾": "geq",
}  # fmt: skip
# What pdfLaTeX reads with its default font encoding.
_NATIVE = re.compile(r"(?![«»ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])[ -~¡-ž–—‘’“”†‡•…‰€™←↑→↓]")
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # At the start of a row these would be read as arguments of the preceding \\ or rule.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default font encoding has other glyphs in these places.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        # pdfLaTeX stops at mathematical Unicode characters.
        **{letter: f"$\\{name}$" for letter, name in (_GREEK | _SYMBOLS).items()},
        "−": "$-$",
        "′": "$'$",
        "‐": "-",
        "⁄": "/",
        **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    }
)


def escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    return escaped.replace("--", "{-}{-}")  # two hyphens would join into a dash


@cache
def _character(character: str) -> str:
    """Any character, in a form that pdfLaTeX compiles without packages."""
    if ord(character) in _ESCAPES or _NATIVE.match(character):
        return character.translate(_ESCAPES)
    if character.isspace():
        return " "
    if unicodedata.category(character) in ("Cc", "Cf"):  # invisible
        return ""
    kind, parts = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    if kind in ("<super>", "<sub>"):
        return rf"\text{kind[1:-1]}script{{{escape(parts)}}}"
    if parts != character:  # such as a ligature, a Roman numeral or a full-width letter
        return escape(parts)
    base = unicodedata.normalize("NFD", character)[0]
    # Only Unicode engines define \Umathchar.
    stand_in = base if base.isascii() and base.isalpha() else f"{{[}}U+{ord(character):04X}{{]}}"
    return rf"{{\ifdefined\Umathchar{{}}{character}\else{{}}{stand_in}\fi}}"


def render(layout: Layout) -> str:
    facts = [
        [label, rf"\multicolumn{{3}}{{p{{0.6\linewidth}}}}{{\raggedright {_breakable(value)}}}"]
        for label, value in layout.long_facts
    ]
    facts += [[left, _signed(first), right, _signed(second)] for left, first, right, second in layout.paired_facts]
    lines = _tabular(layout.title, "lrlr", facts)
    for table in layout.tables:
        lines += _tabulars(table)
    return "\n".join([*lines, *map(_note, layout.notes)])


def render_table(table: Table, notes: Sequence[str]) -> str:
    return "\n".join([*_tabulars(table), *map(_note, notes)]) + "\n"


def _tabulars(table: Table) -> Iterator[str]:
    alignment = "".join("l" if is_text else "r" for is_text in table.is_text)
    for page, rows in enumerate(_pages(table)):
        yield from _tabular(f"{table.title} (continued)" if page else table.title, alignment, [table.header], rows)


def _note(note: str) -> str:
    return rf"{{\small\raggedright\noindent{{}}{_breakable(note)}\par}}"


def _pages(table: Table) -> Iterator[list[list[str]]]:
    rows: list[list[str]] = []
    used = 0
    for row in table.body:
        height = 1 + max(map(_length, row)) // (_LONG_CELL + 1) * 2
        if rows and used + height > _PAGE:
            yield rows
            rows, used = [], 0
        cells = zip(row, table.is_text, strict=True)
        rows.append([_wrapped(cell) if is_text else _signed(cell) for cell, is_text in cells])
        used += height
    yield rows


def _tabular(title: str, alignment: str, *sections: Sequence[Sequence[str]]) -> list[str]:
    """Centre a titled table, with a rule between its sections of rows, and shrink it if it is too wide."""
    body = "\n\\midrule\n".join("\n".join(" & ".join(row) + r" \\" for row in rows) for rows in sections)
    return [
        r"\begin{center}",
        *([rf"\textbf{{{title}}}\par\nopagebreak\smallskip"] if title else []),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{center}",
    ]


def _length(cell: str) -> int:
    """About how many characters an escaped cell prints."""
    return len(re.sub(r"\\[a-zA-Z]+|[\\{}]", "", cell))


def _wrapped(cell: str) -> str:
    if _length(cell) <= _LONG_CELL:
        return cell
    return rf"\parbox[t]{{0.5\linewidth}}{{\raggedright {_breakable(cell)}\strut}}"


def _breakable(text: str) -> str:
    """Let long names break after their separators, and within long runs of letters and digits."""

    def loosen(word: re.Match[str]) -> str:
        pattern = r"\\[a-zA-Z]+|(\\_|[:.]|[^\W_]{12})"
        return re.sub(pattern, lambda m: m[0] + r"\allowbreak{}" if m[1] else m[0], word[0])

    return re.sub(r"\S+", lambda word: loosen(word) if _length(word[0]) > 24 else word[0], text)


def _signed(cell: str) -> str:
    """A number gets a true minus sign."""
    return re.sub(r"^-(?=\d|inf$)", "$-$", cell)
