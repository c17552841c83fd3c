"""Tables as Markdown and LaTeX, in which a user's text stays text."""

import re
import unicodedata
from dataclasses import dataclass

from td_deep.views.text import printable

ROWS_PER_PAGE = 40
_MATH = {"×": r"\times", "−": "-", "±": r"\pm", "≤": r"\le", "≥": r"\ge", "≈": r"\approx", "→": r"\to"}
_MATH |= {"·": r"\cdot", "²": "^2", "′": "'", "∞": r"\infty", "√": r"\surd", "Δ": r"\Delta"}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # \\ would read them as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\`{}",
    **{sign: f"${code}$" for sign, code in _MATH.items()},
    "–": "--",
    "—": "---",
    "’": "'",
    '"': r"\texttt{\char34}",
    "…": r"\dots{}",
}


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: dict[str, list[str]]
    names: int  # how many columns, from the left, hold names rather than numbers

    @classmethod
    def of(
        cls, name: str, caption: str, names: dict[str, list[str]], numbers: dict[str, list[str]]
    ) -> "Table":
        """Without the columns that are empty."""
        names = {key: cells for key, cells in names.items() if any(cells)}
        return cls(
            name, caption, names | {key: cells for key, cells in numbers.items() if any(cells)}, len(names)
        )

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


def latex_text(text: str) -> str:
    return "{}".join(
        "".join(map(_latex_character, part)) for part in re.split("(?<=-)(?=-)", printable(text))
    )


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() or ("À" <= character <= "ÿ" and character not in "ÐÞðþ"):
        return character
    if character in "αβγδεζηθικλμνξπρστυφχψω":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdflatex would stop at it


def _latex_numbers(cell: str) -> str:
    """With a dash for a range, and a true minus sign."""
    signed = re.sub(r"(?<![e\d])-(?=[\di])", "$-$", latex_text(cell))
    return re.sub(r"(?<=\d)-(?=\d)", "--", signed)


def to_latex(table: Table) -> str:
    """Floats of a page each, shrunk if wider than the text. They need booktabs and graphicx."""

    def line(cells: tuple[str, ...]) -> str:
        names, numbers = map(latex_text, cells[: table.names]), map(_latex_numbers, cells[table.names :])
        return " & ".join([*names, *numbers]) + r" \\"

    rows, floats = table.rows, []
    for start in range(0, len(rows), ROWS_PER_PAGE):
        caption = rf"\caption{{{latex_text(table.caption)}}}\label{{tab:{table.name}}}"
        lines = [
            r"\begin{table}[htbp]\centering\small",
            r"\caption{Continued.}" if start else caption,
            r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{('l' * table.names).ljust(len(table.columns), 'r')}}}",
            *(r"\toprule", line(tuple(table.columns)), r"\midrule"),
            *map(line, rows[start : start + ROWS_PER_PAGE]),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""),
        ]
        floats.append("\n".join(lines))
    return "\\clearpage\n".join(floats)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table) -> str:
    rules = ["---"] * table.names + ["--:"] * (len(table.columns) - table.names)
    header, *rows = ([markdown_text(cell) for cell in row] for row in [tuple(table.columns), *table.rows])
    lines = [f"| {' | '.join(cells)} |" for cells in [header, rules, *rows]]
    return "\n".join([markdown_text(table.caption), "", *lines, ""])
